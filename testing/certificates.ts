import { spawnSync } from 'node:child_process';
import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { wallTime } from '../lib/support/index.js';

/**
 * A certificate and its private key, both in PEM.
 *
 * @category Test servers
 */
export interface Certificate {
  /** The certificate, in PEM. */
  cert: string;
  /** The private key, in PEM and not encrypted. */
  key: string;
}

const DAY_MS = 86_400_000;

const OPENSSL_CONFIG = `
[req]
distinguished_name = names
[names]
[ca]
default_ca = signer
[signer]
database = index
serial = serial
new_certs_dir = .
default_md = sha256
policy = policy
[policy]
commonName = supplied
[authority]
basicConstraints = critical, CA:TRUE
keyUsage = keyCertSign
[server]
basicConstraints = CA:FALSE
subjectAltName = DNS:localhost, IP:127.0.0.1
[client]
basicConstraints = CA:FALSE
`;

/** A certificate authority that lasts as long as one test server. */
export class Authority {
  readonly #root = sign('authority', `Test authority ${randomBytes(4).toString('hex')}`);

  get cert(): string {
    return this.#root.cert;
  }

  issue(role: 'server' | 'client', name: string, expired = false): Certificate {
    return sign(role, name, this.#root, expired);
  }
}

/** `openssl ca` is the one command that takes past dates in every OpenSSL and LibreSSL. */
function sign(role: string, name: string, issuer?: Certificate, expired = false): Certificate {
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const key = privateKey.export({ type: 'pkcs8', format: 'pem' }).toString();
  const folder = mkdtempSync(join(tmpdir(), 'zk-cluster-state-'));
  try {
    const files = {
      config: OPENSSL_CONFIG,
      index: '',
      serial: `01${randomBytes(8).toString('hex')}\n`,
      key,
      'issuer-key': issuer?.key ?? key,
      'issuer-cert': issuer?.cert ?? '',
    };
    for (const [file, text] of Object.entries(files)) writeFileSync(join(folder, file), text);
    const subject = `/CN=${name.replace(/[\\/+]/g, '\\$&')}`;
    openssl(folder, 'req', ['-new', '-key', 'key', '-utf8', '-subj', subject, '-out', 'request']);
    const cert = openssl(folder, 'ca', [
      ...['-batch', '-notext', '-in', 'request', '-extensions', role, '-keyfile', 'issuer-key'],
      ...(issuer ? ['-cert', 'issuer-cert'] : ['-selfsign']),
      ...['-startdate', daysFromNow(-2), '-enddate', daysFromNow(expired ? -1 : 30)],
    ]);
    return { cert, key };
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

function openssl(cwd: string, command: string, args: string[]): string {
  const { status, stdout, stderr, error } = spawnSync(
    'openssl',
    [command, '-config', 'config', ...args],
    { cwd, encoding: 'utf8' },
  );
  if (status === 0) return stdout;
  throw new Error(`The openssl command made no certificate: ${error?.message ?? stderr}`);
}

/** Formats a time as YYMMDDHHMMSSZ. */
function daysFromNow(days: number): string {
  return new Date(wallTime() + days * DAY_MS).toISOString().replace(/^\d\d|[-:T]|\.\d+/g, '');
}
