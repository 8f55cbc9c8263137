//! What safe mode asks about, and the rules that spare the question.

use super::*;

const REFUSED: &str = "nobody is there to ask";
const RAN: &str = "exit code: 0";

#[test]
fn each_command_and_each_change_needs_approval() {
    let desk = Desk::new();
    desk.configure(json!({}));
    desk.project.write("a.txt", "old\n");
    let calls = [
        bash("ls"),
        bash("find . -name a.txt -delete"),
        create("notes/new.md", "new"),
        create("a.txt", "new"),
        replace(FILE, "Rate", "Rank"),
        ("patch", json!({"path": "a.txt", "operation": "delete"})),
    ];
    let before = crate::support::files(desk.project.root());
    each_has(&desk.unattended(&[], &calls), &[REFUSED; 6]);
    assert_eq!(crate::support::files(desk.project.root()), before);

    desk.script(&[bash("touch made"), create("b.txt", "x = 1\n"), replace("a.txt", "old", "new")]);
    let shown = desk.typing(&["chat"], "Go.\ny\ny\nn\n").exits(0);
    shown.says("no rule allows `touch made`").says("it creates a file").says("| -old");
    each_has(&desk.results(), &[RAN, "Wrote b.txt", "the user rejected it"]);
    assert_eq!(desk.file("a.txt").unwrap(), "old\n");
}

#[test]
fn a_sub_agent_needs_approval_too() {
    let desk = Desk::new();
    desk.configure(json!({}));
    desk.model.script(|request| match (results(request).is_empty(), request.has("Make it")) {
        (true, true) => calling(&[bash("touch a"), create("b", "")]),
        (true, false) => calling(&[("delegate", json!({"tasks": [{"task": "Make it."}]}))]),
        (false, _) => Reply::text("Done."),
    });
    desk.typing(&["chat"], "Go.\nn\nn\n").exits(0);
    assert_eq!(desk.audited("approval").len(), 2);
    assert_eq!([desk.file("a"), desk.file("b")], [None, None]);
}

#[test]
fn a_rule_of_the_user_spares_the_question() {
    let desk = Desk::new();
    desk.configure(json!({}));
    let configure = |args: &[&str]| desk.project.agac(&[&["assistant", "config"], args].concat());
    configure(&["rule", "add", "allow", "^echo "]).exits(0);
    configure(&["write-paths", "notes"]).exits(0);
    configure(&["write-paths", "../up"]).exits(1).says("not a path inside the project");
    desk.project.write("notes/a.md", "").write("kept.txt", "kept");
    std::os::unix::fs::symlink("../kept.txt", desk.project.root().join("notes/link")).unwrap();
    let calls = [
        bash("echo hi"),
        bash("echo hi; ls"),
        bash("echo hi > kept.txt"),
        create("notes/b.md", ""),
        create("notes/link", ""),
        create("notes/../kept.txt", ""),
    ];
    each_has(&desk.unattended(&[], &calls), &[RAN, REFUSED, REFUSED, "Wrote", REFUSED, REFUSED]);

    configure(&["bash", "--default-behavior", "allow"]).exits(0);
    each_has(&desk.unattended(&[], &[bash("ls"), bash("rm kept.txt")]), &[RAN, REFUSED]);
    assert_eq!(desk.file("kept.txt").unwrap(), "kept");
}

#[test]
fn block_refuses_a_denied_part_but_only_asks_about_an_unmatched_one() {
    let desk = Desk::new();
    desk.configure(json!({}));
    desk.project.agac(&["assistant", "config", "bash", "--deny-behavior", "block"]).exits(0);
    let results = desk.unattended(&["--no-safe-mode"], &[bash("ls"), bash("ls; rm a")]);
    each_has(&results, &[RAN, "blocks it"]);
}
