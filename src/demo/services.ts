import { randomBytes, randomInt } from 'node:crypto';

export function pick<T>(choices: readonly T[]): T {
  return choices[randomInt(choices.length)] as T;
}

const customers = ['acme', 'globex', 'initech', 'umbrella', 'hooli', 'wonka'];

function order(): { customer: string; requestId: string } {
  return { customer: pick(customers), requestId: `req-${randomBytes(4).toString('hex')}` };
}

/**
 * The demo's services, each with a queue of its name. `perSec` is how many jobs arrive, on average; what the workers
 * make of them is measured.
 */
export const demoServices = {
  thumbnails: {
    count: 2,
    concurrency: 1,
    perSec: 12,
    jobName: 'ResizePhoto',
    // Now and then someone uploads an empty picture, which no retry will cure.
    newArguments: () => ({ ...order(), side: randomInt(150) === 0 ? 0 : pick([96, 128, 192]) }),
  },
  webhooks: {
    count: 2,
    concurrency: 4,
    perSec: 30,
    jobName: 'DeliverWebhook',
    newArguments: () => ({ ...order(), event: pick(['order.created', 'order.shipped', 'invoice.paid']) }),
  },
  payments: {
    count: 2,
    concurrency: 1,
    perSec: 10,
    jobName: 'ChargeCard',
    newArguments: () => ({
      ...order(),
      amount: randomInt(500, 20_000) / 100,
      currency: pick(['EUR', 'EUR', 'EUR', 'GBP', 'USD'] as const),
    }),
  },
  reports: {
    count: 1,
    concurrency: 1,
    perSec: 4,
    jobName: 'BuildReport',
    newArguments: () => ({ ...order(), pages: randomInt(6, 14) }),
  },
} as const;

export type DemoService = keyof typeof demoServices;

export type ArgumentsOf<Name extends DemoService> = ReturnType<(typeof demoServices)[Name]['newArguments']>;

/** A worker's line of JSON. It asks for one job, and says how its last one `ended`; or it asks for no more. */
export type JobRequest = {
  readonly queue: string;
  readonly ended?: { readonly id: string; readonly error?: string };
  readonly leaving?: true;
};
