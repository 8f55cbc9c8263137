//! An image or a PDF that is sent to a model along with a prompt.

use base64::prelude::{BASE64_STANDARD, Engine};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MediaType {
    Png,
    Jpeg,
    Gif,
    Webp,
    Pdf,
}

impl MediaType {
    /// Detects the type from a file's first bytes, because vendors refuse a type that does not
    /// match the content.
    pub fn detect(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [0x89, b'P', b'N', b'G', ..] => Some(Self::Png),
            [0xff, 0xd8, 0xff, ..] => Some(Self::Jpeg),
            [b'G', b'I', b'F', b'8', ..] => Some(Self::Gif),
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some(Self::Webp),
            [b'%', b'P', b'D', b'F', b'-', ..] => Some(Self::Pdf),
            _ => None,
        }
    }

    pub fn mime_type(self) -> &'static str {
        match self {
            Self::Png => "image/png",
            Self::Jpeg => "image/jpeg",
            Self::Gif => "image/gif",
            Self::Webp => "image/webp",
            Self::Pdf => "application/pdf",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Attachment {
    pub(super) media: MediaType,
    /// The file's name, without its folder.
    pub(super) name: String,
    pub(super) base64: String,
}

impl Attachment {
    pub fn new(media: MediaType, name: String, bytes: &[u8]) -> Self {
        Self { media, name, base64: BASE64_STANDARD.encode(bytes) }
    }

    pub(super) fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media.mime_type(), self.base64)
    }
}
