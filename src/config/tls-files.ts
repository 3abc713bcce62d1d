import { createSecureContext } from 'node:tls';
import { describeError, UsageError } from '../errors.ts';
import type { TlsOptions } from '../model/source.ts';
import { cleanName } from '../text/clean.ts';
import { readTextFile } from '../text/json-file.ts';

async function readPem(file: string | undefined): Promise<string | undefined> {
  if (file === undefined) return undefined;
  const pem = await readTextFile(file);
  if (!pem.includes('-----BEGIN ')) throw new UsageError(`${cleanName(file)} is not a PEM file`);
  return pem;
}

/** Turns the names of TLS files into their text. */
export async function readTlsFiles(files: TlsOptions): Promise<TlsOptions> {
  if (!files.cert !== !files.key) throw new UsageError('a client certificate needs both --cert and --key');
  const [ca, cert, key] = await Promise.all([files.ca, files.cert, files.key].map(readPem));
  try {
    if (cert) createSecureContext({ cert, key });
  } catch (error) {
    throw new UsageError(`cannot use ${cleanName(`${files.cert} with ${files.key}`)}: ${describeError(error)}`);
  }
  return { ...(ca && { ca }), ...(cert && { cert, key }) };
}
