import { environment } from "../environment.ts";
import { systemError, TroodonError } from "../errors.ts";
import { listFolder, statIfPresent } from "../formats/files.ts";
import { readTextIfPresent } from "./cache.ts";

/** Where Debian, Fedora, openSUSE and Alpine keep what the system trusts. */
const SYSTEM_BUNDLES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
  "/etc/ssl/cert.pem",
];

const PEM = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

/**
 * The certificate authorities to trust beside Mozilla's, which are all that Deno knows by default:
 * the system's, and those in `SSL_CERT_FILE` and `SSL_CERT_DIR`.
 */
export async function extraCertificates(): Promise<string[]> {
  return [
    ...new Set([...await systemCertificates(), ...fileCertificates(), ...folderCertificates()]),
  ];
}

function certificatesIn(path: string): string[] {
  return readTextIfPresent(path)?.match(PEM) ?? [];
}

function fileCertificates(): string[] {
  const path = environment("SSL_CERT_FILE");
  if (!path) return [];
  const certificates = certificatesIn(path);
  if (certificates.length > 0) return certificates;
  throw new TroodonError(
    "invalid_argument",
    `Cannot use SSL_CERT_FILE: "${path}" is missing or has no PEM certificate; correct or unset it`,
  );
}

/** As in OpenSSL, this is a search path, so entries that lead nowhere are passed over. */
function folderCertificates(): string[] {
  const folders = environment("SSL_CERT_DIR")?.split(Deno.build.os === "windows" ? ";" : ":") ?? [];
  return folders
    .filter((folder) => statIfPresent(folder)?.isDirectory)
    .flatMap((folder) => listFolder(folder).map((name) => `${folder}/${name}`))
    .filter((path) => /\.(\d+|pem|crt)$/.test(path) && statIfPresent(path)?.isFile)
    .flatMap(certificatesIn);
}

/** The public hub needs none of these, so they are not worth a permission prompt or a failure. */
async function systemCertificates(): Promise<string[]> {
  const isGranted = (permission: object) =>
    Deno.permissions.querySync(permission as Deno.PermissionDescriptor).state === "granted";
  if (Deno.build.os !== "darwin" && Deno.build.os !== "windows") {
    return SYSTEM_BUNDLES.filter((path) => isGranted({ name: "read", path })).flatMap(
      certificatesIn,
    );
  }
  if (!isGranted({ name: "sys", kind: "ca" })) return [];
  try {
    return (await import("node:tls")).getCACertificates("system");
  } catch (error) {
    throw systemError("read the system's certificates", error);
  }
}
