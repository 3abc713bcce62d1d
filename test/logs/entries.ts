export function entry(message, fields = {}) {
  return { time: 1000, level: 7, service: 'mail', host: 'app-1', pool: 'web', pid: 41, message, ...fields };
}

export const messagesOf = (entries) => entries.map(({ message }) => message);
