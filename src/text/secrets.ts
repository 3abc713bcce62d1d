/** A URL's login runs to its last "@". A user name on its own is often a token. */
const login = /:\/\/(?!\/)(?:[^:@]*:)?(.+)@/s;
const secretParameter = /[?&;][\w.[\]-]*(?:pass|pwd|auth|token|secret|salt|key)[\w.[\]-]*=([^&]+)/gi;

/** Hides the passwords of the URLs in `typed` wherever `text` repeats them. */
export function hideSecrets(text: string, typed: readonly string[]): string {
  let hidden = text;
  for (const url of typed.filter((word) => word.includes('://'))) {
    const secret = login.exec(url)?.[1];
    if (secret) hidden = hidden.replaceAll(`${secret}@`, '***@');
    for (const [parameter, value = ''] of url.matchAll(secretParameter)) {
      hidden = hidden.replaceAll(parameter, `${parameter.slice(0, -value.length)}***`);
    }
  }
  return hidden;
}
