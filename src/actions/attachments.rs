//! `attachments`: the images and PDFs that a record's fields name.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::digest::Hasher;
use crate::field_path::dig;
use crate::plan::Reference;
use crate::record::{Failure, Input};
use crate::vendors::{Attachment, Media, Model};

/// For one record's files together. Gemini takes no more in a request, and others little more.
const LARGEST: usize = 20 << 20;

/// Bounds the bytes of the files that tasks hold while they wait for their turn.
static ROOM: Semaphore = Semaphore::const_new(128 << 20);

/// What a record's fields name, or why that cannot be sent.
pub(super) struct Attached(Result<Vec<Found>, Failure>);

struct Found {
    /// As the record has it, for messages.
    written: String,
    field: String,
    path: PathBuf,
    size: usize,
    digest: crate::digest::Digest,
}

#[derive(Default)]
pub(super) struct Loaded {
    pub(super) files: Vec<Attachment>,
    _room: Option<SemaphorePermit<'static>>,
}

impl Default for Attached {
    fn default() -> Self {
        Self(Ok(Vec::new()))
    }
}

impl Attached {
    pub(super) fn find(references: &[Reference], root: &Path, input: &Input) -> Self {
        Self(find(references, root, input))
    }

    /// A failure counts too, so that a record is redone as soon as its file is put right.
    pub(super) fn digest(&self, hasher: &mut Hasher) {
        match &self.0 {
            Ok(files) => {
                files.iter().fold(hasher, |all, file| all.part(&file.written).part(file.digest))
            }
            Err(failure) => hasher.part(&failure.cause),
        };
    }

    pub(super) async fn load(&self, model: &Model) -> Result<Loaded, Failure> {
        let found = self.0.as_ref().map_err(Failure::clone)?;
        if found.is_empty() {
            return Ok(Loaded::default());
        }
        let size: usize = found.iter().map(|file| file.size).sum();
        let room = ROOM.acquire_many(size as u32).await.ok();
        let files = found.iter().map(|Found { written, field, path, .. }| {
            let (media, bytes) = read(path, field, LARGEST).map_err(|it| it.detail(written))?;
            if !model.takes(media) {
                let (provider, mime) = (&model.provider, media.mime());
                return Err(Failure::new(format!(
                    "`{provider}` takes no attachment of type {mime}"
                ))
                .detail(written)
                .hint("convert the file to PNG or JPEG, or use another vendor"));
            }
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            Ok(Attachment::new(media, name, &bytes))
        });
        Ok(Loaded { files: files.collect::<Result<_, _>>()?, _room: room })
    }
}

fn find(references: &[Reference], root: &Path, input: &Input) -> Result<Vec<Found>, Failure> {
    let (mut found, mut room) = (Vec::new(), LARGEST);
    for Reference { namespace, path, default } in references {
        let field = format!("{namespace}.{}", path.join("."));
        let value = input.namespace(namespace).and_then(|fields| dig(fields, path));
        for value in items(value) {
            let written = match value {
                Value::String(text) => text.trim(),
                Value::Null => "",
                _ => {
                    return Err(Failure::new(format!("the attachment `{field}` is not a path"))
                        .hint("give it a path, or a list of paths"));
                }
            };
            if written.is_empty() && default.is_some() {
                continue;
            } else if written.is_empty() {
                return Err(Failure::new(format!("the attachment `{field}` is missing")).hint(
                    format!("check its spelling, or attach `{field}?` if some records may lack it"),
                ));
            }
            let shown = crate::text::clipped(written, 200).into_owned();
            let path = locate(root, written, &field).map_err(|it| it.detail(&shown))?;
            let (_, bytes) = read(&path, &field, room).map_err(|it| it.detail(&shown))?;
            room -= bytes.len();
            let (size, digest) = (bytes.len(), Hasher::new().part(&bytes).finish());
            found.push(Found { written: shown, field: field.clone(), path, size, digest });
        }
    }
    Ok(found)
}

/// A field holds one path, or a list of them.
fn items(field: Option<&Value>) -> &[Value] {
    match field.unwrap_or(&Value::Null) {
        Value::Array(values) => values,
        value => std::slice::from_ref(value),
    }
}

/// The real paths of the project's files that the field at `path` names in an input row.
pub(crate) fn attached_files(root: &Path, row: &Value, path: &[String]) -> Vec<PathBuf> {
    let written = items(dig(row, path)).iter().filter_map(Value::as_str);
    written.filter_map(|written| locate(root, written.trim(), "").ok()).collect()
}

/// A record, or a model's answer, must not be able to have any file of this machine sent out.
fn locate(root: &Path, written: &str, field: &str) -> Result<PathBuf, Failure> {
    let path = root.join(written.replace('\\', "/")).canonicalize();
    let inside =
        path.ok().filter(|path| root.canonicalize().is_ok_and(|root| path.starts_with(root)));
    inside.filter(|path| path.is_file()).ok_or_else(|| {
        Failure::new(format!("the attachment `{field}` names no file inside the project"))
            .hint("paths start at the folder of agent_actions.yml; a URL is not fetched")
    })
}

fn read(path: &Path, field: &str, room: usize) -> Result<(Media, Vec<u8>), Failure> {
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(room as u64 + 1).read_to_end(&mut bytes)).map_err(
        |error| Failure::new(format!("the attachment `{field}` cannot be read: {error}")),
    )?;
    if bytes.len() > room {
        let cause = format!("the record's attachments are larger than {} MiB", LARGEST >> 20);
        return Err(Failure::new(cause).hint("scale the images down, or split the document"));
    }
    let media = Media::of(&bytes).ok_or_else(|| {
        Failure::new(format!("the attachment `{field}` is not a PNG, JPEG, GIF, WebP or PDF file"))
            .hint("convert it, or put its text in a field")
    })?;
    Ok((media, bytes))
}
