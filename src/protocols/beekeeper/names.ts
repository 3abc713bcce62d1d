/** Perl workers log under a short form of their class: Shop::Cart::Worker as shop-cart. It may be a typed regex. */
export function logNameOf(service: string): string {
  if (!service.includes('::')) return service;
  const short = service.replace(/(?<=\w)::Worker\b/gi, '').replace(/(?<=\w)::/g, '-');
  return short.replace(/(?<!\\)[A-Z]/g, (letter) => letter.toLowerCase());
}
