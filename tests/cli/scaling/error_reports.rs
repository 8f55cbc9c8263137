//! Tests that reporting a failure takes no more time or space than the work that failed.

use serde_json::{Value, json};

use super::{TOOL_HEAD, model_action, project, tool_action};
use crate::support::{Mock, Reply};

#[test]
fn a_deep_reply_to_a_recursive_schema_fails_its_record() {
    let node = json!({"$ref": "#/$defs/node"});
    let operator = |name: &str| {
        let properties = json!({"op": {"const": name}, "of": node});
        json!({"type": "object", "properties": properties, "required": ["op", "of"]})
    };
    let branches = json!([operator("not"), operator("neg"), operator("abs"), {"type": "string"}]);
    for keyword in ["anyOf", "oneOf"] {
        let schema = json!({
            "type": "object",
            "properties": {"tree": node},
            "required": ["tree"],
            "$defs": {"node": {keyword: branches}},
        });
        let mock = Mock::new(|request| {
            let mut tree = if request.has("Row 0") { json!("leaf") } else { json!(5) };
            for _ in 0..60 {
                tree = json!({"op": "abs", "of": tree});
            }
            Reply::json(json!({"tree": tree}))
        });
        let action = model_action("a", "Row {{ source.n }}", json!({"schema": schema}));
        let project = project(&[action], 2).served_by(&mock);
        project.run(&[]).exits(3).says("`tree` is not valid under").says(keyword);
        assert_eq!(project.column("a", "/_state"), json!(["processed", "failed"]));
    }
}

#[test]
fn only_the_first_record_keeps_all_of_a_file_tools_error() {
    let project = project(&[tool_action("sum", json!({"granularity": "file"}))], 300);
    let function = "@udf_tool\ndef sum(data):\n    raise ValueError(f'bad: {list(data)}')";
    project.write("tools/work.py", format!("{TOOL_HEAD}{function}"));
    project.run(&[]).exits(1).says("ValueError");
    let reasons = project.column("sum", "/_state_history/0/reason");
    let reasons: Vec<_> = reasons.as_array().unwrap().iter().filter_map(Value::as_str).collect();
    assert_eq!(reasons.len(), 300);
    assert!(reasons[0].contains("{'n': 299}"), "{}", reasons[0]);
    assert!(reasons[1..].iter().all(|reason| reason.contains("bad: ") && reason.len() < 1_200));
}

#[test]
fn a_split_past_the_limit_fails_its_record() {
    let only_first = json!({"dependencies": ["first"], "guard": "first.out == 'x0'"});
    let project = project(&[tool_action("first", json!({})), tool_action("second", only_first)], 2);
    let code = "@udf_tool
def first(data):
    size = 500_001 if data['source']['n'] else 100
    return [{'out': f'x{n}'} for n in range(size)]
@udf_tool
def second(data):
    return [{'out': 'y'}] * 5_001
";
    project.write("tools/work.py", format!("{TOOL_HEAD}{code}"));
    project
        .run(&[])
        .says("into more than 500,000 records")
        .says("it has 500001 rows")
        .says("it has 5001 rows, and the splits above it multiply that by 100");
    assert_eq!(project.records("first").len(), 101);
}
