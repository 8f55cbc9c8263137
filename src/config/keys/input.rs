//! The keys that say where input comes from and how it is cut.

use super::Shape::{Dict, Flag, Integer, List, Loose, OneOf, Text, Word};
use super::{COUNT, Key, Shape, key, refused};

const SIZE: Key = key("chunk_size", COUNT, "the tokens or characters in one chunk of a document");
const TOKENIZER: Key = key("tokenizer_model", Text, "a tiktoken encoding, such as `cl100k_base`");
const METHOD: Key =
    key("split_method", Text, "`tiktoken`, `chars`, `spacy`, or the name of a Python function");

const fn overlap(name: &'static str) -> Key {
    key(name, Integer(0, u32::MAX), "how much of a chunk the next one repeats")
}

pub(super) const CHUNKING: &[Key] = &[
    key("chunk_config", Loose(&[CHUNK_CONFIG]), "a map such as `{chunk_size: 500}`"),
    SIZE,
    overlap("chunk_overlap"),
    TOKENIZER,
    METHOD,
];

const CHUNK_CONFIG: &[Key] =
    &[SIZE, overlap("chunk_overlap"), overlap("overlap"), TOKENIZER, METHOD];

const PARAMETER: Shape = OneOf(&[Text, Flag]);

pub(in crate::config) const DEFAULTS_ONLY: &[Key] = &[key(
    "data_source",
    OneOf(&[Text, Loose(&[DATA_SOURCE])]),
    "`staging`, a folder, or a map with `type`",
)];

const DATA_SOURCE: &[Key] = &[
    key("type", Word(&["staging", "local", "api", "database"]), "where input comes from"),
    key("folder", Text, "the input folder, relative to agent_io/"),
    key("file_type", List(&Text), "the extensions to read"),
    key(
        "exclude_files",
        List(&Text),
        "the files and folders to leave out, such as `drafts` or `*.png`",
    ),
    key("rows", Text, "the key of the list of rows in a JSON object, such as `data.items`"),
    key("encoding", Text, "the encoding of the input files, such as `windows-1252`"),
    key("delimiter", Text, "the character between CSV cells"),
    key("header_row", COUNT, "the line that names the columns, counted from 1"),
    key("sheet", List(&Text), "the sheets to read in each workbook, or `*` for all"),
    key("summary_rows", Word(&["skip", "keep"]), "whether rows of totals or units are records"),
    key("scanned_pages", Word(&["fail", "skip"]), "whether a PDF's scanned pages fail the run"),
    key("url", Text, "the address of an API"),
    key("headers", Dict(&PARAMETER), "a map of the headers sent to an API"),
    key("query", Dict(&List(&PARAMETER)), "a map of the parameters sent to an API"),
    key("cursor", Text, "the field of an API's page that holds the next page's token or address"),
    key("cursor_parameter", Text, "the query parameter that a cursor's token is sent as"),
    key("page_parameter", Text, "the query parameter that numbers an API's pages"),
    key("offset_parameter", Text, "the query parameter that counts the rows of earlier pages"),
    key("max_pages", COUNT, "how many of an API's pages are read"),
    key("cache", Flag, "whether later runs use an API's first answer"),
    refused("connection"),
    refused("sql"),
    refused("files"),
];
