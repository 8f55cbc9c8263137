//! Tests the JSON Schemas that editors use for config files, which `agac config-schema` prints and
//! `agac init` installs.

use serde_json::Value;

use crate::support::{Project, files};

#[test]
fn the_schemas_in_the_repository_are_those_that_the_binary_prints() {
    for kind in ["project", "workflow", "branch"] {
        let path = format!("schemas/agac-{kind}.schema.json");
        let kept = std::fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR")));
        let printed = Project::empty().agac(&["config-schema", kind]).exits(0).stdout;
        assert!(kept.unwrap() == printed, "run `cargo run -- config-schema {kind} > {path}`");
    }
}

#[test]
fn new_projects_point_editors_to_local_schemas() {
    let starts: [(&[&str], _); 2] =
        [(&["init", "."], 2), (&["init", "example", "text_alerts", "."], 3)];
    for (args, expected_files) in starts {
        let project = Project::empty();
        project.agac(args).exits(0);
        let mut files_with_schema = 0;
        for (path, text) in files(project.root()) {
            let Some(rest) = text.strip_prefix("# yaml-language-server: $schema=") else {
                continue;
            };
            let schema = project.root().join(path).with_file_name(rest.lines().next().unwrap());
            let schema: Value = serde_json::from_slice(&std::fs::read(schema).unwrap()).unwrap();
            let has_actions = schema["properties"].get("actions").is_some();
            assert_eq!(has_actions, text.contains("\nactions:"));
            files_with_schema += 1;
        }
        assert_eq!(files_with_schema, expected_files);
    }
}
