//! Tests that a join pairs the right records after a failure or a split in one of its branches.

use serde_json::json;

use super::{DIAMOND, echo, numbered, setup};
use crate::support::{Reply, files};

#[test]
fn a_failure_in_one_branch_never_pairs_the_wrong_records() {
    let (project, _mock) = setup(DIAMOND, numbered(4), |request| {
        if request.has("C A r2") {
            Reply::error(400, "invalid_request_error")
        } else {
            echo(request)
        }
    });
    let output = project.run(&[]).exits(3);
    assert_eq!(
        project.column("d", "/content/d/v"),
        json!(["D B A r1 C A r1", null, "D B A r3 C A r3", "D B A r4 C A r4"])
    );
    assert_eq!(project.column("c", "/_state")[1], "failed");
    assert_eq!(project.column("d", "/_state")[1], "cascade_skipped");
    assert_eq!(files(&project.io("target/d")).len(), 3);
    let summary = &output.stderr[output.stderr.find("\naction ").unwrap()..];
    insta::with_settings!({filters => vec![(r"in [\d.]+ s", "in [TIME]")]}, {
        insta::assert_snapshot!(summary);
    });
}

const SPLITS: &str = r#"
actions:
  - {name: parts, prompt: "PARTS {{ source.id }}"}
  - {name: whole, prompt: "WHOLE {{ source.id }}"}
  - {name: both, dependencies: [whole, parts], prompt: "{{ parts.v }} {{ whole.v }}"}
"#;

#[test]
fn a_split_joins_with_the_branch_that_was_not_split() {
    let (project, _mock) = setup(SPLITS, numbered(2), |request| match request.text() {
        text if text.starts_with("PARTS r1") => Reply::json(json!([{"v": "x"}, {"v": "y"}])),
        text if text.starts_with("PARTS r2") => Reply::json(json!([{"v": "z"}])),
        _ => echo(request),
    });
    project.run(&[]).exits(0);
    let joined = project.column("both", "/content/both/v");
    assert_eq!(joined, json!(["x WHOLE r1", "y WHOLE r1", "z WHOLE r2"]));
    let rows = project.column("whole", "/source_guid");
    assert_eq!(project.column("both", "/parent_source_guid"), json!([rows[0], rows[0], null]));
    assert_eq!(project.column("both", "/source_guid"), project.column("parts", "/source_guid"));
    let lineage = &project.column("both", "/lineage")[1];
    assert_eq!(lineage[0], project.column("parts", "/node_id")[1]);
    assert_eq!(lineage[1], project.column("whole", "/node_id")[0]);
}

#[test]
fn branches_that_split_separately_are_not_paired() {
    let (project, mock) = setup(SPLITS, numbered(1), |_| Reply::json(json!([{"v": 1}, {"v": 2}])));
    project.run(&[]).exits(1).says("split the record separately");
    assert_eq!(mock.take().len(), 2);
}
