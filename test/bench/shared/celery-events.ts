import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { celeryApp } from '../../support/celery.ts';
import { eventually, onCleanup } from '../../support/processes.ts';
import { redisClient } from '../../support/redis.ts';

const workers = 20;
const taskNames = 10;

/** As Python writes it, with a space after each comma and colon. */
const toJson = (value) => JSON.stringify(value, null, 1).replace(/,\n */g, ', ').replace(/\n */g, '');

/** Gives a function that writes `value` as JSON, with its arguments in place of "$0", "$1" and so on. */
function template(value) {
  const parts = toJson(value).split(/\$(\d)/);
  return (...args) => parts.reduce((text, part, at) => text + (at % 2 ? args[part] : part), '');
}

/** One event of each type from a real worker, and the envelope that they came in. */
async function captureEvents(server) {
  const [app, listener] = [celeryApp(server), redisClient(server)];
  const seen = {};
  listener.on('pmessage', (_pattern, _channel, text) => {
    seen.envelope = JSON.parse(text);
    for (const event of [JSON.parse(atob(seen.envelope.body))].flat()) seen[event.type] = event;
  });
  await listener.psubscribe('/0.celeryev/*');
  const [worker] = await Promise.all([app.start('-c', 1, '-E'), app.send('work', [4127]), app.send('fail', [0])]);
  await eventually(() => seen['task-succeeded'] && seen['task-failed'] && seen['worker-heartbeat']);
  worker.signal('SIGTERM');
  await Promise.all([worker.exited, listener.quit()]);
  return seen;
}

/** Twenty workers that are only their events: copies of a real worker's, with new ids, three for each task. */
export async function simulateWorkers(server) {
  const real = await captureEvents(server);
  const socket = connect(server.port, '127.0.0.1').resume();
  const envelope = template({ ...real.envelope, body: '$0' });
  const command = (key, body) => {
    const [channel, text] = [`/0.celeryev/${key}`, envelope(btoa(body))];
    return `*3\r\n$7\r\nPUBLISH\r\n$${channel.length}\r\n${channel}\r\n$${text.length}\r\n${text}\r\n`;
  };
  const own = (type, fields) => ({ ...real[type], hostname: 'shop@app-$0', uuid: '$1', ...fields });
  const events = [
    own('task-received', { uuid: '$2', root_id: '$2', name: 'shop.task$3' }),
    own('task-started', { uuid: '$2' }),
    own('task-succeeded'),
  ];
  const shapes = { batched: [template(events)], single: events.map(template) };
  const idOf = (task) => `7c1f0b9e-52d4-4a6b-9e13-${String(task + workers).padStart(12, '0')}`;
  let tasks = 0;

  function beat() {
    const counts = { active: 1, processed: Math.floor(tasks / workers), timestamp: Date.now() / 1000 };
    const heartbeat = template(own('worker-heartbeat', { ...counts, uuid: undefined }));
    for (let worker = 0; worker < workers; worker++) socket.write(command('worker.heartbeat', heartbeat(worker)));
  }
  const beating = setInterval(beat, 2000);
  onCleanup(() => {
    clearInterval(beating);
    socket.destroy();
  });

  return {
    fail: (exception) => socket.write(command('task.multi', template([own('task-failed', { exception })])(0, 'id'))),
    /** Gives the events a second that it reached. A prefork worker batches its events, and a threads pool does not. */
    async work(count, eventsPerSec, shape = 'batched') {
      const [began, first] = [performance.now(), tasks];
      for (; tasks < first + count; await sleep(2)) {
        const due = first + Math.min(count, Math.ceil(((performance.now() - began) * eventsPerSec) / 3000));
        let batch = '';
        for (const last = Math.min(due, tasks + 2000); tasks < last; tasks++) {
          const args = [tasks % workers, idOf(tasks - workers), idOf(tasks), tasks % taskNames];
          for (const body of shapes[shape]) batch += command('task.multi', body(...args));
        }
        socket.write(batch, 'latin1');
      }
      return (3000 * count) / (performance.now() - began);
    },
  };
}
