//! Tests the process that runs a project's Python functions: imports, forks, event loops, return
//! values and the working directory.

use std::fs::{self, File};

use serde_json::json;

use crate::running::numbered;
use crate::support::Project;
use crate::tools::{HEAD, setup, tool};

/// Returns a tool action that reads `source.id` and has one string field, `v`.
pub(crate) fn text_tool(name: &str) -> String {
    tool(name, "source.id", "schema: {v: string}")
}

/// Returns the Python source of a tool that runs `head` on import, and runs `body` before it
/// returns `value` as `v`.
pub(crate) fn tool_source(name: &str, head: &str, body: &str, value: &str) -> String {
    format!("{HEAD}{head}\n@udf_tool\ndef {name}(data):\n    {body}\n    return {{'v': {value}}}")
}

#[test]
fn helper_modules_of_the_same_name_stay_apart() {
    let own_lib = "import os, sys\nsys.path.append(os.path.dirname(__file__) + '/lib')";
    let cases = [
        ("tax.py", "import tax", "pass"),
        ("tax.py", "", "import tax"),
        ("tax.py", "import importlib", "tax = importlib.import_module('tax')"),
        ("util/tax.py", "from util import tax", "pass"),
        ("util/tax.py", "", "import util.tax as tax"),
        ("util/__init__.py", "", "import util as tax"),
        ("lib/tax.py", own_lib, "import tax"),
    ];
    for (helper, head, body) in cases {
        let (project, _mock) = setup(&[&text_tool("north"), &text_tool("south")], 2, "");
        for name in ["north", "south"] {
            let value = "tax.NAME + str(next(tax.calls))";
            project.write(&format!("tools/{name}/main.py"), tool_source(name, head, body, value));
            let text = format!("import itertools\nNAME = '{name}'\ncalls = itertools.count(1)");
            project.write(&format!("tools/{name}/{helper}"), text);
        }
        project.run(&[]).exits(0);
        for name in ["north", "south"] {
            let values = project.column(name, &format!("/content/{name}/v"));
            assert_eq!(values, json!([format!("{name}1"), format!("{name}2")]), "{head} {body}");
        }
    }
}

#[test]
fn tools_in_two_folders_share_a_common_module() {
    let south = tool("south", "north.v", "dependencies: [north], schema: {v: string}");
    let (project, _mock) = setup(&[&text_tool("north"), &south], 1, "");
    project.write("tools/ledger.py", "seen = []");
    for name in ["north", "south"] {
        let body = format!("ledger.seen.append('{name}')");
        let text = tool_source(name, "import ledger", &body, "' '.join(ledger.seen)");
        project.write(&format!("tools/{name}/{name}.py"), text);
    }
    project.run(&[]).exits(0);
    assert_eq!(project.column("south", "/content/south/v"), json!(["north south"]));
}

#[test]
fn cached_bytecode_does_not_hide_an_edit_that_keeps_size_and_mtime() {
    let text = tool_source("rate", "from pricing import tax", "pass", "tax.RATE");
    let (project, _mock) = setup(&[&text_tool("rate")], 1, &text);
    project.write("pricing/tax.py", "RATE = 'old'").run(&[]).exits(0);
    let helper = project.root().join("pricing/tax.py");
    let modified = fs::metadata(&helper).unwrap().modified().unwrap();
    fs::write(&helper, "RATE = 'new'").unwrap();
    File::options().write(true).open(&helper).unwrap().set_modified(modified).unwrap();
    project.run(&[]).exits(0);
    assert_eq!(project.column("rate", "/content/rate/v"), json!(["new"]));
}

#[cfg(unix)]
#[test]
fn a_forked_child_never_returns_the_tools_result() {
    let text = "import os, sys
@udf_tool
def split(data):
    row = data['source']['id']
    child = os.fork()
    if child == 0:
        if row == 'r1': sys.exit(4)
        if row == 'r2': raise ValueError('in the child')
        return {'v': 'from the child'}
    return {'v': f'{row} {os.WEXITSTATUS(os.waitpid(child, 0)[1])}'}";
    let (project, _mock) = setup(&[&text_tool("split")], 3, text);
    project.run(&[]).exits(0).says("in the child");
    assert_eq!(project.column("split", "/content/split/v"), json!(["r1 4", "r2 1", "r3 0"]));
}

#[test]
fn a_decimal_keeps_every_digit() {
    let digits = "['98765432109876543.21', '0.10', '1E+2', '-1E-200', 'NaN']";
    let value = format!("[*map(Decimal, {digits}), float('inf')]");
    let text = tool_source("exact", "from decimal import Decimal", "pass", &value);
    let (project, _mock) = setup(
        &[&tool("exact", "source.id", "schema: {type: object, properties: {v: {}}}")],
        1,
        &text,
    );
    project.run(&[]).exits(0);
    let stored = project.column("exact", "/content/exact/v")[0].to_string();
    assert_eq!(stored, "[98765432109876543.21,0.10,100,-1e-200,null,null]");
}

#[test]
fn async_tools_share_one_event_loop() {
    let text = "import asyncio
loops = set()
@udf_tool
async def first(data):
    loops.add(asyncio.get_running_loop())
    return {'v': str(len(loops))}
@udf_tool
def between(data):
    return {'v': asyncio.run(asyncio.sleep(0, 'own'))}
@udf_tool
async def last(data):
    loops.add(asyncio.get_running_loop())
    yield {'v': str(len(loops))}";
    let (project, _mock) =
        setup(&[&text_tool("first"), &text_tool("between"), &text_tool("last")], 2, text);
    project.run(&[]).exits(0);
    assert_eq!(project.column("first", "/content/first/v"), json!(["1", "1"]));
    assert_eq!(project.column("last", "/content/last/v"), json!(["1", "1"]));
}

#[test]
fn every_call_starts_in_the_projects_root() {
    let project = Project::new(&format!("actions: [{}]", text_tool("place")));
    let body = "text = open('note.txt').read(); os.chdir('tools')";
    project.write("tools/work.py", tool_source("place", "import os", body, "text"));
    project.rows(numbered(2)).write("note.txt", "at the root");
    let mut run = project.command(&["run", "-a", "flow"]);
    assert!(run.current_dir(project.io("staging")).output().unwrap().status.success());
    assert_eq!(project.column("place", "/content/place/v"), json!(["at the root", "at the root"]));
}
