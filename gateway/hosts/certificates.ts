// Loaded on first use, as the library takes long to load.
import 'reflect-metadata';
import { createECDH, createHmac, KeyObject, webcrypto } from 'node:crypto';
import { createSecureContext, type SecureContext } from 'node:tls';
import * as x509 from '@peculiar/x509';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const DAY_MS = 86_400_000;
/** Clients refuse a server's certificate that lasts much longer. */
const SERVER_DAYS = 90;
const AUTHORITY_YEARS = { notBefore: new Date('2020-01-01'), notAfter: new Date('2120-01-01') };

export interface Issuer {
  publicKey: Buffer;
  /** As PEM. Each is signed anew, and any of them vouches for all that this issuer has issued. */
  ownCertificate(): Promise<string>;
  contextFor(host: string): Promise<SecureContext>;
}

async function derivedKeys(secretKey: string): Promise<{ point: Buffer; keys: webcrypto.CryptoKeyPair }> {
  const secret = createHmac('sha256', secretKey).update('proxy authority').digest();
  // Keeps it below the curve's order.
  secret.writeUInt8(secret.readUInt8() & 0x7f);
  const curve = createECDH('prime256v1');
  curve.setPrivateKey(secret);
  const point = curve.getPublicKey();
  const [x, y, d] = [point.subarray(1, 33), point.subarray(33), secret].map((part) => part.toString('base64url'));
  const { subtle } = webcrypto;
  const privateKey = await subtle.importKey('jwk', { kty: 'EC', crv: 'P-256', x, y, d }, ALGORITHM, false, ['sign']);
  return { point, keys: { privateKey, publicKey: await subtle.importKey('raw', point, ALGORITHM, true, ['verify']) } };
}

export async function createIssuer(secretKey: string): Promise<Issuer> {
  const { point, keys } = await derivedKeys(secretKey);
  const identifier = await x509.SubjectKeyIdentifierExtension.create(keys.publicKey);
  // An agent can read this name, so it does not say what it is for.
  const name = `CN=Local Root ${identifier.keyId.slice(0, 8)}`;
  const serverKeys = await webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
  const key = KeyObject.from(serverKeys.privateKey).export({ type: 'pkcs8', format: 'pem' });
  const signed = { issuer: name, signingKey: keys.privateKey, signingAlgorithm: ALGORITHM };
  const { keyCertSign, cRLSign, digitalSignature } = x509.KeyUsageFlags;

  return {
    publicKey: point,
    async ownCertificate() {
      const extensions = [
        new x509.BasicConstraintsExtension(true, 0, true),
        new x509.KeyUsagesExtension(keyCertSign | cRLSign, true),
        identifier,
      ];
      const certificate = { ...signed, ...AUTHORITY_YEARS, subject: name, publicKey: keys.publicKey, extensions };
      return `${await x509.X509CertificateGenerator.create(certificate)}\n`;
    },
    async contextFor(host) {
      const certificate = await x509.X509CertificateGenerator.create({
        ...signed,
        subject: [{ CN: [host.slice(-64)] }],
        publicKey: serverKeys.publicKey,
        notBefore: new Date(Date.now() - DAY_MS),
        notAfter: new Date(Date.now() + SERVER_DAYS * DAY_MS),
        extensions: [
          new x509.BasicConstraintsExtension(false, undefined, true),
          new x509.KeyUsagesExtension(digitalSignature, true),
          new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
          new x509.SubjectAlternativeNameExtension([{ type: 'dns', value: host }]),
          new x509.AuthorityKeyIdentifierExtension(identifier.keyId),
        ],
      });
      return createSecureContext({ key, cert: certificate.toString() });
    },
  };
}
