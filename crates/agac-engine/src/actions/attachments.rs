//! `attachments`: the images and PDFs that a record's fields name.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};

use agac_base::digest::DigestBuilder;
use agac_base::field_path::value_at;
use agac_llm::{Attachment, MediaType, Model};
use agac_store::record::{ActionInput, RecordFailure};
use agac_workflow::plan::FieldRef;

/// For one record's files together. Gemini takes no more in a request, and others little more.
const MAX_RECORD_ATTACHMENT_BYTES: usize = 20 << 20;

/// Bounds the bytes of the files that tasks hold while they wait for their turn.
static ATTACHMENT_MEMORY: Semaphore = Semaphore::const_new(128 << 20);

/// What a record's fields name, or why that cannot be sent.
pub(super) struct RecordAttachments(Result<Vec<AttachmentFile>, RecordFailure>);

struct AttachmentFile {
    /// As the record has it, for messages.
    display_path: String,
    field: String,
    path: PathBuf,
    size: usize,
    digest: agac_base::digest::Digest,
}

#[derive(Default)]
pub(super) struct LoadedAttachments {
    pub(super) files: Vec<Attachment>,
    _memory_permit: Option<SemaphorePermit<'static>>,
}

impl Default for RecordAttachments {
    fn default() -> Self {
        Self(Ok(Vec::new()))
    }
}

impl RecordAttachments {
    pub(super) fn resolve(references: &[FieldRef], root: &Path, input: &ActionInput) -> Self {
        Self(resolve_attachments(references, root, input))
    }

    /// A failure counts too, so that a record is redone as soon as its file is put right.
    pub(super) fn hash_into(&self, hasher: &mut DigestBuilder) {
        match &self.0 {
            Ok(files) => files
                .iter()
                .fold(hasher, |all, file| all.add_part(&file.display_path).add_part(file.digest)),
            Err(failure) => hasher.add_part(&failure.cause),
        };
    }

    pub(super) async fn load(&self, model: &Model) -> Result<LoadedAttachments, RecordFailure> {
        let found = self.0.as_ref().map_err(RecordFailure::clone)?;
        if found.is_empty() {
            return Ok(LoadedAttachments::default());
        }
        let size: usize = found.iter().map(|file| file.size).sum();
        let room = ATTACHMENT_MEMORY.acquire_many(size as u32).await.ok();
        let files =
            found.iter().map(|AttachmentFile { display_path: written, field, path, .. }| {
                let (media, bytes) = read_attachment(path, field, MAX_RECORD_ATTACHMENT_BYTES)
                    .map_err(|it| it.detail(written))?;
                if !model.accepts_media(media) {
                    let (provider, mime) = (&model.provider, media.mime_type());
                    return Err(RecordFailure::new(format!(
                        "`{provider}` takes no attachment of type {mime}"
                    ))
                    .detail(written)
                    .hint("convert the file to PNG or JPEG, or use another vendor"));
                }
                let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
                Ok(Attachment::new(media, name, &bytes))
            });
        Ok(LoadedAttachments { files: files.collect::<Result<_, _>>()?, _memory_permit: room })
    }
}

fn resolve_attachments(
    references: &[FieldRef],
    root: &Path,
    input: &ActionInput,
) -> Result<Vec<AttachmentFile>, RecordFailure> {
    let (mut found, mut room) = (Vec::new(), MAX_RECORD_ATTACHMENT_BYTES);
    for FieldRef { namespace, path, default } in references {
        let field = format!("{namespace}.{}", path.join("."));
        let value = input.namespace(namespace).and_then(|fields| value_at(fields, path));
        for value in path_values(value) {
            let written = match value {
                Value::String(text) => text.trim(),
                Value::Null => "",
                _ => {
                    return Err(RecordFailure::new(format!(
                        "the attachment `{field}` is not a path"
                    ))
                    .hint("give it a path, or a list of paths"));
                }
            };
            if written.is_empty() && default.is_some() {
                continue;
            } else if written.is_empty() {
                return Err(RecordFailure::new(format!("the attachment `{field}` is missing"))
                    .hint(format!(
                        "check its spelling, or attach `{field}?` if some records may lack it"
                    )));
            }
            let shown = agac_base::text::truncate_chars(written, 200).into_owned();
            let path =
                resolve_project_file(root, written, &field).map_err(|it| it.detail(&shown))?;
            let (_, bytes) =
                read_attachment(&path, &field, room).map_err(|it| it.detail(&shown))?;
            room -= bytes.len();
            let (size, digest) = (bytes.len(), DigestBuilder::new().add_part(&bytes).finish());
            found.push(AttachmentFile {
                display_path: shown,
                field: field.clone(),
                path,
                size,
                digest,
            });
        }
    }
    Ok(found)
}

/// A field holds one path, or a list of them.
fn path_values(field: Option<&Value>) -> &[Value] {
    match field.unwrap_or(&Value::Null) {
        Value::Array(values) => values,
        value => std::slice::from_ref(value),
    }
}

/// The real paths of the project's files that the field at `path` names in an input row.
pub(crate) fn attached_files(root: &Path, row: &Value, path: &[String]) -> Vec<PathBuf> {
    let written = path_values(value_at(row, path)).iter().filter_map(Value::as_str);
    written.filter_map(|written| resolve_project_file(root, written.trim(), "").ok()).collect()
}

/// A record, or a model's answer, must not be able to have any file of this machine sent out.
fn resolve_project_file(root: &Path, written: &str, field: &str) -> Result<PathBuf, RecordFailure> {
    let path = root.join(written.replace('\\', "/")).canonicalize();
    let inside =
        path.ok().filter(|path| root.canonicalize().is_ok_and(|root| path.starts_with(root)));
    inside.filter(|path| path.is_file()).ok_or_else(|| {
        RecordFailure::new(format!("the attachment `{field}` names no file inside the project"))
            .hint("paths start at the folder of agent_actions.yml; a URL is not fetched")
    })
}

fn read_attachment(
    path: &Path,
    field: &str,
    room: usize,
) -> Result<(MediaType, Vec<u8>), RecordFailure> {
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(room as u64 + 1).read_to_end(&mut bytes)).map_err(
        |error| RecordFailure::new(format!("the attachment `{field}` cannot be read: {error}")),
    )?;
    if bytes.len() > room {
        let cause = format!(
            "the record's attachments are larger than {} MiB",
            MAX_RECORD_ATTACHMENT_BYTES >> 20
        );
        return Err(RecordFailure::new(cause).hint("scale the images down, or split the document"));
    }
    let media = MediaType::detect(&bytes).ok_or_else(|| {
        RecordFailure::new(format!(
            "the attachment `{field}` is not a PNG, JPEG, GIF, WebP or PDF file"
        ))
        .hint("convert it, or put its text in a field")
    })?;
    Ok((media, bytes))
}
