/** What a newcomer can try in the demo, with the keys for each. It heads the help page. */
export const tour = [
  ['See what broke', 'payments starts to fail after 15 seconds. i says when'],
  [
    'Go back in time',
    '{ goes to each earlier finding, [ and ] step, and @ goes to a time. 0 comes back to the present',
  ],
  ['Find the cause', '1, l for its logs, then P folds them into patterns. enter opens one, and esc goes back'],
  ['Cure it', '1, then r on payments restarts its workers one at a time'],
  ['Find a job', 'F, then type acme and enter'],
  [
    'Retry in bulk',
    '5, then enter on payments groups its failures. r retries a group, which fails again until it is cured. esc closes the result',
  ],
  ['Delete, and undo', '5, enter on webhooks, then x deletes a group of failures, and u puts them back'],
  ['Add a worker', '1, then + on reports, which cannot keep up'],
  ['Anything else', ': finds a view, action, service or queue by name'],
] as const;
