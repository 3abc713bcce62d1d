export type Endpoint = { readonly host: string; readonly port: number | null };

/** A source URL. Unlike a WHATWG URL it may list several hosts, and takes passwords as people paste them. */
export type SourceAddress = {
  readonly scheme: string;
  readonly username: string | null;
  readonly password: string | null;
  /** Empty for a socket path. */
  readonly endpoints: readonly Endpoint[];
  readonly path: string;
  readonly params: URLSearchParams;
  /** The URL without credentials or query: safe to print. */
  readonly label: string;
};
