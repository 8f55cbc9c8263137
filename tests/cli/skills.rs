//! Tests `agac skills`, which installs the manual as a skill for coding agents.

use crate::support::{Project, files};

#[test]
fn a_skill_is_installed_and_edits_to_it_are_kept_unless_forced() {
    let project = Project::new("actions: []");
    project.agac(&["skills", "list"]).exits(0).says("agac: Write");
    project.agac(&["skills", "install"]).exits(2).says("--claude");
    for _ in 0..2 {
        project.agac(&["skills", "install", "--claude", "--codex"]).exits(0);
    }
    let installed = files(&project.root().join(".claude/skills/agac"));
    assert_eq!(installed, files(&project.root().join(".agents/skills/agac")));
    let guide = &installed["SKILL.md"];
    assert!(guide.contains("[Guards](references/guards.md)"), "{guide}");

    // The index is the only page that is left out.
    let mut manual = files(&std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("docs"));
    manual.retain(|name, _| name.ends_with(".md") && name != "README.md");
    for path in manual.keys() {
        let name = path.rsplit('/').next().unwrap();
        assert!(
            installed.contains_key(&format!("references/{name}")),
            "list {name} in crates/agac-agent/src/manual.rs"
        );
    }

    let example = guide.split("```").nth(1).unwrap().strip_prefix("yaml\n").unwrap();
    project.write("tickets/agent_config/tickets.yml", example);
    assert_eq!(project.agac(&["validate", "-a", "tickets"]).exits(0).stderr, "");

    project.write(".claude/skills/agac/SKILL.md", "mine");
    project.agac(&["skills", "install", "--claude"]).exits(1).says("`SKILL.md`").says("--force");
    project.agac(&["skills", "install", "--claude", "--force"]).exits(0);
    assert_eq!(files(&project.root().join(".claude/skills/agac")), installed);
}
