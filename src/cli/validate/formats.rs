//! Findings for programs: JSON, GitHub's workflow commands and SARIF.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};
use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};

use agac_base::diagnostic::{Finding, FindingSeverity};
use agac_base::text::escape_controls;
use agac_engine::output::format::pluralize;
use agac_workflow::config::display_path;

#[derive(Serialize)]
pub(super) struct WorkflowValidation {
    pub(super) name: String,
    pub(super) valid: bool,
    /// None if it has errors.
    pub(super) actions: Option<usize>,
    pub(super) errors: usize,
    pub(super) warnings: usize,
}

impl Display for WorkflowValidation {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let first = match self.actions {
            Some(actions) if self.valid => {
                format!("valid, {}", pluralize(actions as u64, "action"))
            }
            Some(_) => "fails --strict".to_owned(),
            None => pluralize(self.errors as u64, "error"),
        };
        write!(f, "{}: {first}", escape_controls(&self.name))?;
        if self.warnings > 0 {
            write!(f, ", {}", pluralize(self.warnings as u64, "warning"))?;
        }
        writeln!(f)
    }
}

/// Lines and columns count from 1, columns in characters. The end lies just past the last one.
#[derive(Serialize)]
pub(crate) struct LocatedFinding {
    code: &'static str,
    severity: &'static str,
    message: String,
    fix: Option<String>,
    /// From the project's root.
    file: String,
    line: usize,
    column: usize,
    end_line: usize,
    end_column: usize,
}

impl LocatedFinding {
    /// A finding with no place of its own is put at the start of `home`.
    pub(crate) fn new(finding: &Finding, home: &str) -> Self {
        let span = finding.span.as_ref();
        let (line, column) = span.map_or((1, 1), |span| span.position());
        let (end_line, end_column) = span.map_or((1, 1), |span| span.end_position());
        Self {
            code: finding.code.name(),
            severity: if finding.severity == FindingSeverity::Error { "error" } else { "warning" },
            message: finding.message.clone(),
            fix: finding.hint.clone(),
            file: span.map_or(home, |span| &span.file.path).to_owned(),
            line,
            column,
            end_line,
            end_column,
        }
    }

    pub(super) fn sort_key(&self) -> (&str, usize, usize) {
        (&self.file, self.line, self.column)
    }

    fn message_with_fix(&self) -> String {
        match &self.fix {
            Some(fix) => format!("{}\nhelp: {fix}", self.message),
            None => self.message.clone(),
        }
    }

    /// Code hosts know a file by its path in the repository, of which a project may be a part.
    fn path_in_repository(&self, root: &Path) -> String {
        let repository = root.ancestors().find(|folder| folder.join(".git").exists());
        display_path(repository.unwrap_or(root), &root.join(&self.file))
    }
}

pub(crate) fn github_annotations(findings: &[LocatedFinding], root: &Path) -> String {
    let data = |text: &str| escape_controls(text).replace('%', "%25").replace('\n', "%0A");
    let command = |finding: &LocatedFinding| {
        let LocatedFinding { code, severity, line, column, end_line, end_column, .. } = finding;
        let file = data(&finding.path_in_repository(root)).replace(':', "%3A").replace(',', "%2C");
        // Columns are allowed only in an annotation of one line.
        let extent = match line == end_line {
            true => format!("col={column},endColumn={end_column}"),
            false => format!("endLine={end_line}"),
        };
        let text = data(&finding.message_with_fix());
        format!("::{severity} file={file},line={line},{extent},title={code}::{text}\n")
    };
    findings.iter().map(command).collect()
}

pub(super) fn sarif_report(findings: &[LocatedFinding], root: &Path) -> Value {
    let codes: BTreeSet<_> = findings.iter().map(|finding| finding.code).collect();
    let rule =
        |code: &&str| json!({"id": code, "shortDescription": {"text": code.replace('-', " ")}});
    let result = |finding: &LocatedFinding| {
        let region = json!({
            "startLine": finding.line,
            "startColumn": finding.column,
            "endLine": finding.end_line,
            "endColumn": finding.end_column,
        });
        let artifact = json!({"uri": percent_encode_path(&finding.path_in_repository(root))});
        json!({
            "ruleId": finding.code,
            "level": finding.severity,
            // Single braces mark a message's placeholders.
            "message": {"text": finding.message_with_fix().replace('{', "{{").replace('}', "}}")},
            "locations": [{"physicalLocation": {"artifactLocation": artifact, "region": region}}],
        })
    };
    let driver = json!({
        "name": "agac",
        "semanticVersion": env!("CARGO_PKG_VERSION"),
        "rules": codes.iter().map(rule).collect::<Value>(),
    });
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": driver},
            "columnKind": "unicodeCodePoints",
            "results": findings.iter().map(result).collect::<Value>(),
        }],
    })
}

fn percent_encode_path(path: &str) -> String {
    let one = |byte: u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b"-._~/".contains(&byte) => char::from(byte).into(),
        _ => format!("%{byte:02X}"),
    };
    path.bytes().map(one).collect()
}
