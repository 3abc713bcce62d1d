/** The demo's services. `perSec` is how many jobs arrive, on average; what the workers make of them is measured. */
export const demoServices = {
  thumbnails: { count: 2, concurrency: 1, perSec: 12 },
  webhooks: { count: 2, concurrency: 4, perSec: 30 },
  payments: { count: 2, concurrency: 1, perSec: 10 },
  reports: { count: 1, concurrency: 1, perSec: 4 },
} as const;

export type DemoService = keyof typeof demoServices;
