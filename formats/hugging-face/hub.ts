// Downloads into the cache that Hugging Face's own tools use: https://huggingface.co/docs/huggingface_hub/guides/manage-cache
//
//   models--OWNER--NAME/blobs/HASH                the bytes, put there only once they match the hash
//                      /snapshots/COMMIT/FILE     a link to a blob
//                      /refs/main                 the commit, by which the model is found offline
//
// The hub package's own downloadFileToCacheDir checks no hash, reports no progress and writes no refs.
import { createHash } from "node:crypto";
import { copyFile, mkdir, readFile, rm, stat, symlink } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { downloadFile, getHFHubCachePath, getRepoFolderName, HUB_URL } from "@huggingface/hub";
import { badInput, TilewrightError } from "../../ir/base/errors.js";
import { showValue } from "../../ir/base/messages.js";
import { type TaskOptions, throwIfCancelled } from "../../ir/base/progress.js";
import { explained, kindOfPath, writeFileAtomically } from "../files.js";

/** Words joined by slashes, none of which can leave the cache's folder. */
const RELATIVE_PATH = /^\w[\w.-]*(\/\w[\w.-]*)*$/;
const COMMIT = /^[0-9a-f]{40}$/;
/** Git's SHA-1 for a small file, and SHA-256 for a large one. */
const HASH = /^([0-9a-f]{40}|[0-9a-f]{64})$/;

interface RemoteFile {
  readonly url: string;
  readonly commit: string;
  readonly etag: string;
  readonly size: number;
}

const textIfThere = (path: string): Promise<string | undefined> =>
  readFile(path, "utf8").then(
    (text) => text.trim(),
    () => undefined,
  );

async function accessToken(): Promise<string | undefined> {
  const { HF_TOKEN, HF_TOKEN_PATH, HF_HOME = dirname(getHFHubCachePath()) } = process.env;
  return HF_TOKEN || textIfThere(HF_TOKEN_PATH ?? join(HF_HOME, "token"));
}

function reasonOf(error: unknown): string {
  const { message, cause } = error as Error;
  return (cause as Error | undefined)?.message || message;
}

export class HubModel {
  private readonly repo: string;
  private readonly revision: string;
  private readonly folder: string;
  /** Fixed by the first file, so that all are of one version. */
  private commit: string | undefined;
  /** Why the hub cannot be asked, once that is known. */
  offline = /^(1|true|yes|on)$/i.test(process.env.HF_HUB_OFFLINE ?? "") ? "HF_HUB_OFFLINE is set" : "";

  /** `name` is OWNER/NAME, or OWNER/NAME@REVISION. */
  constructor(
    name: string,
    private readonly task: TaskOptions,
  ) {
    const [repo, revision = "main", ...rest] = name.split("@");
    if (
      rest.length ||
      repo.split("/").length > 2 ||
      ![repo, revision].every((part) => RELATIVE_PATH.test(part))
    )
      throw badInput(
        `${showValue(`hf:${name}`)} is no name on the hub; write hf:OWNER/NAME, or hf:OWNER/NAME@REVISION`,
      );
    [this.repo, this.revision] = [repo, revision];
    this.folder = join(getHFHubCachePath(), getRepoFolderName({ type: "model", name: repo }));
    if (COMMIT.test(revision)) this.commit = revision;
  }

  async find(file: string): Promise<string | undefined> {
    if (!RELATIVE_PATH.test(file))
      throw badInput(`hf:${this.repo} refers to ${showValue(file)}, which is outside its folder`);
    const remote = this.offline ? undefined : await this.describe(file);
    if (this.offline) return this.cached(file);
    if (!remote) return undefined;
    const [link, blob] = [
      join(this.folder, "snapshots", remote.commit, file),
      join(this.folder, "blobs", remote.etag),
    ];
    if (!(await hasSize(link, remote.size))) {
      if (!(await hasSize(blob, remote.size))) await writeFileAtomically(blob, this.download(file, remote));
      await explained("write", link, () => linkTo(blob, link));
    }
    if (!this.commit && (await textIfThere(this.ref)) !== remote.commit)
      await writeFileAtomically(this.ref, remote.commit);
    this.commit = remote.commit;
    return link;
  }

  private get ref(): string {
    return join(this.folder, "refs", this.revision);
  }

  private async cached(file: string): Promise<string | undefined> {
    this.commit ??= await textIfThere(this.ref);
    if (!this.commit || !COMMIT.test(this.commit))
      throw badInput(
        `hf:${this.repo} is not in ${getHFHubCachePath()}, and cannot be downloaded: ${this.offline}`,
      );
    const path = join(this.folder, "snapshots", this.commit, file);
    return (await kindOfPath(path)) === "file" ? path : undefined;
  }

  /** Asks with HEAD, as the Python client does, which mirrors answer too. A redirect to a large file's storage has the facts. */
  private async describe(file: string): Promise<RemoteFile | undefined> {
    const endpoint = (process.env.HF_ENDPOINT ?? HUB_URL).replace(/\/$/, "");
    const url = `${endpoint}/${this.repo}/resolve/${encodeURIComponent(this.commit ?? this.revision)}/${file}`;
    const reply = await this.head(url).catch((error) => {
      throwIfCancelled(this.task.signal);
      this.offline = `${endpoint} cannot be reached (${reasonOf(error)})`;
    });
    if (!reply) return undefined;
    const { status, headers } = reply;
    if (status >= 500 || status === 429) this.offline = `${endpoint} answered ${status}`;
    if (this.offline || (this.commit && status === 404)) return undefined;
    if (status >= 400)
      throw badInput(
        `cannot download ${file} of hf:${this.repo}: the hub answered ${status}; check the name, and set HF_TOKEN if the model is gated or private`,
      );
    const commit = headers.get("X-Repo-Commit") ?? "";
    const etag = (headers.get("X-Linked-ETag") ?? headers.get("ETag") ?? "").replace(/^W\/|"/g, "");
    const size = Number(headers.get("X-Linked-Size") ?? headers.get("Content-Length") ?? Number.NaN);
    if (COMMIT.test(commit) && HASH.test(etag) && size >= 0) return { url, commit, etag, size };
    throw badInput(
      `${url} gave no commit, hash and size, so a download could not be checked; is HF_ENDPOINT a mirror of the hub?`,
    );
  }

  /** Follows the hub's redirects within itself, which is how it serves small files and renamed models. */
  private async head(url: string, redirects = 5): Promise<Response> {
    const token = await accessToken();
    const reply = await fetch(url, {
      method: "HEAD",
      redirect: "manual",
      headers: { "Accept-Encoding": "identity", ...(token && { Authorization: `Bearer ${token}` }) },
      signal: this.task.signal,
    });
    const next = reply.headers.has("Location")
      ? new URL(reply.headers.get("Location") as string, url)
      : undefined;
    return next?.origin === new URL(url).origin && redirects && !reply.headers.has("X-Linked-Size")
      ? this.head(next.href, redirects - 1)
      : reply;
  }

  /** Throws before its end if the bytes are not the file's, so that nothing is kept. */
  private async *download(file: string, remote: RemoteFile): AsyncIterable<Uint8Array> {
    const { signal, onProgress } = this.task;
    const failed = (reason: string): Error =>
      badInput(`the download of ${file} of hf:${this.repo} ${reason}; nothing was kept, so try again`);
    const hash =
      remote.etag.length === 64 ? createHash("sha256") : createHash("sha1").update(`blob ${remote.size}\0`);
    let done = 0;
    try {
      const source = await downloadFile({
        repo: this.repo,
        path: file,
        downloadInfo: remote,
        accessToken: await accessToken(),
        fetch: (input, init) => fetch(input, { ...init, signal }),
      });
      for await (const chunk of source?.stream() ?? []) {
        done += chunk.length;
        if (done > remote.size) break;
        hash.update(chunk);
        onProgress?.({ phase: `downloading ${file}`, done, total: remote.size });
        yield chunk;
      }
    } catch (error) {
      throwIfCancelled(signal);
      throw error instanceof TilewrightError ? error : failed(`broke off (${reasonOf(error)})`);
    }
    if (done !== remote.size) throw failed(`gave ${done} bytes, not ${remote.size}`);
    if (hash.digest("hex") !== remote.etag) throw failed("does not match its hash");
  }
}

function hasSize(path: string, size: number): Promise<boolean> {
  return stat(path).then(
    (stats) => stats.size === size,
    () => false,
  );
}

/** Windows lets few users make links, so there the file is copied, as the Python client does. */
async function linkTo(blob: string, link: string): Promise<void> {
  await mkdir(dirname(link), { recursive: true });
  await rm(link, { force: true });
  await (process.platform === "win32" ? copyFile(blob, link) : symlink(relative(dirname(link), blob), link));
}
