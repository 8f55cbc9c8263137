//! Tests `agac assistant config`, `model`, `user` and `node`, and the files that they write. A node
//! is another agac server to which the assistant may send work.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Output, Project, files};

/// An empty project whose folder `home` is `AGAC_HOME`, where the assistant's settings are stored.
struct AssistantHome {
    project: Project,
}

impl AssistantHome {
    fn new() -> Self {
        let project = Project::empty();
        let home = project.root().join("home");
        Self { project: project.env("AGAC_HOME", home.to_str().unwrap()) }
    }

    /// Runs `agac assistant` with the space-separated arguments in `line`, and `input` on stdin.
    fn run_with_input(&self, line: &str, input: &str) -> Output {
        let mut command = self.project.command(&["assistant"]);
        command.args(line.split(' ')).stdin(Stdio::piped());
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // A command that is refused reads nothing.
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        let output = child.wait_with_output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Output { code: output.status.code().unwrap(), stdout, stderr }
    }

    #[track_caller]
    fn succeeds(&self, line: &str) -> Output {
        self.run_with_input(line, "").exits(0)
    }

    /// Checks that the command fails with this message and a hint.
    #[track_caller]
    fn fails_with(&self, line: &str, message: &str) -> Output {
        self.run_with_input(line, "").exits(1).says(message).says("hint: ")
    }

    /// Asks whether the bash policy allows a shell command.
    fn test_command(&self, command: &str) -> Output {
        self.project.agac(&["assistant", "config", "test", command])
    }

    fn path(&self, name: &str) -> PathBuf {
        self.project.root().join("home/assistant").join(name)
    }

    fn read_file(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Returns one field of each entry in the audit log.
    fn audit_column(&self, field: &str) -> Value {
        let read = |line| serde_json::from_str::<Value>(line).unwrap()[field].clone();
        self.read_file("audit.jsonl").lines().map(read).collect()
    }
}

#[test]
fn chat_is_off_until_it_is_enabled_and_each_change_is_audited() {
    let home = AssistantHome::new();
    assert_eq!(home.succeeds("config show").json()["enabled"], false);
    assert!(!home.path("").exists());
    home.succeeds("config enable").says("needs a default model");
    for line in ["enable", "tool bash off", "skills triage agac", "soul terse"] {
        home.succeeds(&format!("config {line}"));
    }
    let config: Value = serde_json::from_str(&home.read_file("config.json")).unwrap();
    let keys = ["/version", "/enabled", "/toolPolicy/tools", "/enabledSkills", "/selectedSoulId"];
    assert_eq!(
        json!(keys.map(|key| config.pointer(key))),
        json!([1, true, {"bash": false}, ["agac", "triage"], "terse"])
    );
    home.fails_with("config soul ../x", "cannot be a soul's id");
    let details = home.audit_column("details");
    assert_eq!(details.as_array().unwrap().len(), 4);
    assert_eq!(
        json!([details[0], details[3]]),
        json!([{"enabled": true}, {"selectedSoulId": "terse"}])
    );

    home.succeeds("config disable");
    let home = AssistantHome { project: home.project.env("AGAC_AGENT_ENABLED", "true") };
    home.succeeds("config show").says("on all the same");
}

#[test]
fn the_bash_policy_can_be_edited_and_tested() {
    let home = AssistantHome::new();
    home.test_command("ls | wc -l")
        .exits(1)
        .says("not allowed: no rule allows `ls`")
        .says("approval");
    home.succeeds("config bash --default-behavior allow");
    assert_eq!(home.test_command("ls | wc -l").exits(0).stdout, "allowed\n");
    home.test_command("ls && /bin/rm x")
        .exits(1)
        .says("the rule `rm` denies `/bin/rm x`")
        .says("approval");
    home.succeeds(r"config rule add allow ^rm\s+\w+\.tmp$ --name scratch --at 1");
    home.succeeds("config rule disable chmod");
    home.succeeds("config rule remove 4");
    home.test_command("rm a.tmp; chmod +x a; sudo ls").exits(0);
    assert_eq!(
        home.succeeds("config bash --default-behavior deny --deny-behavior block").stdout,
        r"rule action          name    pattern
   1 allow           scratch ^rm\s+\w+\.tmp$
   2 deny            rm      ^rm(\s|$)
   3 deny (disabled) chmod   ^chmod(\s|$)
   4 deny            agac    ^agac\s+(run|retry|batch|start|next|worker|clean|assistant|chat|mcp|ui)(\s|$)

default_behavior: deny
deny_behavior: block
"
    );
    home.test_command("ls").exits(1).says("no rule allows `ls`\nIt is blocked.");
    home.fails_with("config rule add deny (git", "bash rule 5: `(git` is not a regular expression");
    home.fails_with("config rule remove 9", "there is no rule `9`");
    home.fails_with("config rule add deny x --at 0", "give 1 to 5");
    home.succeeds("config rule reset").says("sudo");
}

#[test]
fn a_mistake_in_a_hand_edited_file_is_reported() {
    let home = AssistantHome::new();
    let bad_rule = r#"{"toolPolicy": {"bash": {"rules": [{"pattern": "[", "action": "deny"}]}}}"#;
    let cases = [
        ("{\n \"enable\": true}", "unknown field `enable`, expected one of"),
        ("{\n \"enabled\": \"yes\"}", "expected a boolean at line 2"),
        (
            r#"{"toolPolicy": {"tools": {"bsah": false}}}"#,
            "no tool `bsah`\nhint: did you mean `bash`",
        ),
        (r#"{"version": 2, "more": 1}"#, "was written by a later agac"),
        (bad_rule, "`toolPolicy.bash.rules`: bash rule 1: `[` is not a regular expression"),
    ];
    for (text, message) in cases {
        home.project.write("home/assistant/config.json", text);
        home.fails_with("config show", message).says("config.json");
        home.fails_with("config enable", message);
        assert_eq!(home.read_file("config.json"), text);
    }
    home.succeeds("config rule remove 1");

    home.project.write("home/assistant/config.json", "\u{feff}{\r\n\"enabled\": true\r\n}\r\n");
    assert_eq!(home.succeeds("config show").json()["enabled"], true);
    home.test_command("rm x").exits(1);
}

#[test]
fn models_come_from_presets_or_flags_and_the_first_is_the_default() {
    let home = AssistantHome::new();
    home.succeeds("model add main --preset claude-sonnet --key-variable MY_KEY");
    home.succeeds("model add own --provider local --model m --base-url http://127.0.0.1:1/v1");
    let priced = "--provider openai --model m --input-price 0.5 --output-price 4";
    assert_eq!(
        home.succeeds(&format!("model add priced {priced} --context-window 8000")).stdout,
        "\
id     provider  model             key      context $ in / out, per million
main * anthropic claude-sonnet-5-5 MY_KEY 1,000,000 2 / 10
own    local     m                 -              - unknown
priced openai    m                 -          8,000 0.5 / 4
"
    );
    home.succeeds("model default own").says("own * ");
    home.succeeds("model remove own").says("There is no default model");
    home.succeeds("model add other --preset gpt-mini --default").says("other * ");

    home.fails_with("model default mian", "did you mean `main`?");
    home.fails_with("model add Big --preset glm", "cannot be a model's id");
    home.fails_with("model add a --preset gtp", "did you mean `gpt`?");
    home.fails_with("model add a --provider opnai --model m", "did you mean `openai`?");
    home.fails_with("model add a --provider local --model m", "needs a base URL");
    home.fails_with("model add a --provider embedded --model m", "cannot give tools");
    home.fails_with("model add a --preset glm --input-price=-1 --output-price 1", "out of range");
    home.fails_with("model add a --preset glm --input-price NaN --output-price 1", "out of range");
    home.fails_with(
        "model add a --preset glm --max-output-tokens 1000000",
        "would fill the context",
    );
    home.fails_with("model add a --preset glm --key-stdin", "no key was given");
}

#[test]
fn every_preset_can_be_added_and_every_hosted_one_has_a_price() {
    let home = AssistantHome::new();
    for line in home.succeeds("model presets").stdout.lines().skip(1) {
        let id = line.split(' ').next().unwrap();
        assert_eq!(line.ends_with("unknown"), id == "local", "{line}");
        home.succeeds(&format!("model add {id} --preset {id}"));
    }
}

#[test]
fn a_key_is_write_only_and_does_not_follow_a_new_url() {
    let home = AssistantHome::new();
    let add = |port: u8| format!("model add a --preset local --base-url http://127.0.0.1:{port}");
    let has_key = || home.succeeds("model list --json").json()[0]["hasKey"] == true;
    let mut outputs =
        vec![home.run_with_input(&format!("{} --key-stdin", add(1)), "sk-hidden-1\r\n").exits(0)];
    assert!(home.read_file("models.json").contains("\"sk-hidden-1\""));
    outputs.push(home.succeeds(&format!("{} --thinking", add(1))).says("stored"));
    outputs.push(home.succeeds("model list --json"));
    assert!(has_key());
    home.succeeds(&add(2)).says("The stored key was forgotten");
    assert!(!has_key());

    outputs.extend([
        home.fails_with(
            "model add b --preset gpt --key-variable sk-hidden-2",
            "not the name of one",
        ),
        home.fails_with(
            "model add b --preset gpt --base-url http://u:hidden@127.0.0.1",
            "credentials",
        ),
        home.fails_with(
            "model add b --preset gpt --base-url http://127.0.0.1?key=hidden",
            "credentials",
        ),
    ]);
    let everything = format!("{outputs:?} {:?}", files(&home.path("")));
    assert!(!everything.contains("hidden"), "{everything}");
}

#[test]
fn web_search_must_suit_the_default_model() {
    let home = AssistantHome::new();
    home.succeeds("model add a --preset gemini-flash");
    home.succeeds("model add b --preset claude-haiku");
    let search = "config search on --max-uses 3 --allowed-domain docs.rs,example.com --country FR";
    home.fails_with(search, "does not take `max_uses`");
    home.succeeds("model default b");
    home.succeeds(search);
    let saved = &home.succeeds("config show").json()["webSearch"];
    assert_eq!(saved["allowed_domains"], json!(["docs.rs", "example.com"]));
    home.fails_with("model default a", "web search does not suit the default model, `a`");
    home.fails_with("model add b --preset ollama", "has no web search");
    home.fails_with("config search on --blocked-domain https://a.b", "is not a domain");
}

#[test]
fn a_token_is_printed_once_stored_hashed_and_revoked() {
    let home = AssistantHome::new();
    home.fails_with("user token bot", "there is no user `bot`");
    home.run_with_input("user add bot --role developer", "a long password\n")
        .exits(0)
        .says("developer");
    let tokens = [0; 2].map(|_| home.succeeds("user token bot").stdout.trim().to_owned());
    let [(first, secret), (second, _)] =
        [0, 1].map(|index| tokens[index][5..].split_once('_').unwrap());
    assert_eq!(secret.len(), 48);
    let stored = format!("{:?}", files(&home.path("")));
    assert!(!stored.contains(secret) && !stored.contains("long password"));

    home.succeeds("user tokens").says(first).says(second);
    assert!(
        !home.succeeds(&format!("user revoke bot {first}")).says(second).stdout.contains(first)
    );
    home.succeeds("user revoke bot");
    home.fails_with("user revoke bot", "no such token");
    home.succeeds("user remove bot");
    let events = "user_saved token_added token_added token_revoked token_revoked user_removed";
    assert_eq!(home.audit_column("event"), json!(events.split(' ').collect::<Vec<_>>()));
}

#[test]
fn a_node_needs_https_unless_it_is_on_this_machine() {
    let home = AssistantHome::new();
    home.run_with_input("node add lab http://127.0.0.1:1/", "hidden\n").exits(0);
    home.succeeds("node add lab http://127.0.0.1:1 --timeout 20");
    assert_eq!(
        home.succeeds("node list --json").json(),
        json!([{"name": "lab", "url": "http://127.0.0.1:1", "timeout": 20, "hasToken": true}])
    );
    // Saving a node sends nothing.
    home.fails_with("node add lab https://lab.invalid", "needs a token");
    home.fails_with("node add lab http://lab.invalid", "needs HTTPS");
    home.fails_with("node add lab http://127.0.0.1.invalid", "needs HTTPS");
    home.fails_with("node add lab https://me@lab.invalid", "holds credentials");
    home.fails_with("node add lab http://[::1]:1/api", "has a path");
    home.fails_with("node add lab http://localhost:1 --timeout 0", "out of range");
    home.fails_with("node remove lap", "did you mean `lab`?");
    home.succeeds("node remove lab");
    assert_eq!(home.audit_column("event"), json!(["node_saved", "node_saved", "node_removed"]));
    assert!(!format!("{:?}", files(&home.path(""))).contains("hidden"));
}

#[test]
fn concurrent_writers_lose_nothing_and_the_files_are_private() {
    let home = AssistantHome::new();
    fs::create_dir_all(home.path("")).unwrap();
    std::thread::scope(|scope| {
        for number in 0..6 {
            let home = &home;
            scope.spawn(move || home.succeeds(&format!("model add m{number} --preset ollama")));
            scope.spawn(move || home.succeeds(&format!("config rule add deny ^tool{number}")));
        }
    });
    let config = home.succeeds("config show").json();
    assert_eq!(config["toolPolicy"]["bash"]["rules"].as_array().unwrap().len(), 10);
    let models = home.succeeds("model list --json").json();
    assert_eq!(
        (models.as_array().unwrap().len(), &models[0]["id"]),
        (6, &config["defaultModelId"])
    );
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        let mode = |name: &str| fs::metadata(home.path(name)).unwrap().mode() & 0o777;
        assert_eq!(mode(""), 0o700);
        assert!(files(&home.path("")).keys().all(|name| mode(name) == 0o600));
    }
}

#[test]
fn a_full_audit_log_is_rotated_and_the_oldest_is_deleted() {
    let home = AssistantHome::new();
    for age in [1, 3, 4] {
        home.project.write(&format!("home/assistant/audit.{age}.jsonl"), age.to_string());
    }
    fs::File::create(home.path("audit.jsonl")).unwrap().set_len(10 << 20).unwrap();
    home.succeeds("config enable");
    assert_eq!(home.audit_column("actor"), json!(["(command line)"]));
    assert_eq!(fs::metadata(home.path("audit.1.jsonl")).unwrap().len(), 10 << 20);
    assert_eq!([home.read_file("audit.2.jsonl"), home.read_file("audit.4.jsonl")], ["1", "3"]);
    assert!(!home.path("audit.5.jsonl").exists());
}

#[test]
fn a_project_cannot_switch_chat_on_or_bring_its_own_settings() {
    let project = Project::new("actions: [{name: a, prompt: hi}]");
    let user_home = project.root().join("me");
    project
        .write(".env", "AGAC_AGENT_ENABLED=true\nAGAC_HOME=planted\n")
        .write("planted/assistant/config.json", r#"{"enabled": true}"#);
    let mut chat = project.command(&["chat", "-p", "hi"]);
    let stderr = chat.env_remove("AGAC_HOME").env("HOME", user_home).output().unwrap().stderr;
    assert!(String::from_utf8_lossy(&stderr).contains("the assistant is off"));
}
