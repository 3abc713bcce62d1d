// Usage: node node.cjs LOGGER. Like its neighbours, it logs one info, one warning and one error with a stack trace.
const error = new Error('no card');
const fields = { jobId: 568 };

function fieldsFirst(log) {
  log.info(fields, 'charged');
  log.warn('slow');
  log.error({ err: error }, 'declined');
}

function winston(makeFormat) {
  const { createLogger, format, transports } = require('winston');
  const log = createLogger({ format: makeFormat(format), transports: [new transports.Console()] });
  log.info('charged', fields);
  log.warn('slow');
  log.error(`declined ${error.stack}`);
}

const loggers = {
  pino: () => fieldsFirst(require('pino')()),
  'pino-pretty': () => fieldsFirst(require('pino')(require('pino-pretty')({ sync: true, colorize: true }))),
  ecs: () => fieldsFirst(require('pino')(require('@elastic/ecs-pino-format').ecsFormat())),
  bunyan() {
    const bunyan = require('bunyan');
    fieldsFirst(bunyan.createLogger({ name: 'shop', serializers: bunyan.stdSerializers }));
  },
  'winston-json': () => winston(({ combine, timestamp, json }) => combine(timestamp(), json())),
  'winston-simple': () => winston(({ combine, colorize, simple }) => combine(colorize(), simple())),
  'winston-printf': () =>
    winston(({ combine, timestamp, printf }) =>
      combine(
        timestamp(),
        printf(
          ({ timestamp, level, message, jobId }) =>
            `${timestamp} ${level}: ${message}${jobId ? ` jobId=${jobId}` : ''}`,
        ),
      ),
    ),
  log4js() {
    const log = require('log4js').getLogger('shop');
    log.level = 'info';
    log.info('charged', fields);
    log.warn('slow');
    log.error('declined', error);
  },
  uncaught() {
    throw new Error('declined', { cause: error });
  },
};
loggers[process.argv[2]]();
