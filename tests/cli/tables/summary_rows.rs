//! Tests that rows of totals and rows of units are left out of a table, and that records which only
//! look like them are kept.

use serde_json::{Value, json};

use super::xlsx::{Sheet, workbook};
use super::{reader_project, rows_of, run_on_file, set_data_source};

/// Returns the field `item` of each row, with `|` between them.
fn labels(rows: &Value) -> String {
    let rows = rows.as_array().unwrap().iter();
    let labels: Vec<&str> = rows.map(|row| row["item"].as_str().unwrap_or("")).collect();
    labels.join("|")
}

#[test]
fn plain_totals_are_left_out() {
    for text in [
        "item,n\nrye,4\noat,5\nTotal,9\n",
        "item,n\nrye,4\noat,5\n\nGRAND TOTAL:,9\n",
        "item;n\nrye;1.200,50 €\noat;3,25 €\nSumme;1.203,75 €\n",
        "item,n\nrye,\"$1,200.50\"\noat,(3.25)\nTotal,\"$1,197.25\"\n",
        "item,n,mean\nrye,120,1.5\noat,37,2.5\nTotal,157,1.7\n",
        "item,shop,n\nrye,Bonn,4\noat,Graz,5\n,Total,9\n",
        "shop,item,n\nBonn,rye,4\nBonn,oat,5\nBonn,Subtotal,9\n",
        "item,n\nrye,120\noat,37\n,157\n",
        "item,n,currency\nrye,10.25,EUR\noat,20.50,EUR\nTotal,30.75,EUR\n",
        "item,n\nrye,4\nSubtotal,4\noat,5\nSubtotal,5\nTotal,9\n",
        "item,shop,n\nrye,Bonn,4\noat,Bonn,5\nBonn Total,,9\nGrand Total,,9\n",
    ] {
        let (output, rows) = run_on_file("", "in.csv", text);
        output.says("in.csv: left out the totals on line").says("summary_rows: keep");
        assert_eq!(labels(&rows), "rye|oat", "{text}");
    }
}

#[test]
fn a_record_that_is_called_total_is_kept() {
    for text in [
        "item,n\nTotal,4\nEni,5\n",
        "item,n\nEni,4\nTotal,7\nBP,5\n",
        "item,n\nEni,4\nBP,5\nTotal,7\n",
        "item,n\nEni,4\nBP,5\nTotal,9\nOMV,2\n",
        "item,n\nEni,4\nTotal,4\n",
        "item,n\nEni,0\nBP,0\nTotal,0\n",
        "item,n\nEni,4\nBP,5\nTotal Energies,9\n",
        "item,land,n\nEni,Italy,4\nBP,UK,5\nTotal,France,9\n",
        "item,land,n\nEni,Italy,120\nBP,UK,37\nTotal,France,157\n",
        "id,item,n\n1,Eni,4\n2,BP,5\n3,Total,9\n",
        "item,rank,n\nEni,1,40\nBP,2,70\nTotal,3,50\n",
        "item,n\nEni,4\nBP,5\n,9\n",
        "item\nEni\nTotal\n",
    ] {
        let rows = run_on_file("", "in.csv", text).1;
        assert_eq!(rows.as_array().unwrap().len(), text.lines().count() - 1, "{text}");
    }
}

#[test]
fn doubtful_totals_are_kept_with_a_warning() {
    let (output, rows) = run_on_file("", "in.csv", "item,n\nrye,4\noat,5\nTotal,12\n");
    output.says("kept what may be the totals on line 4");
    assert_eq!(labels(&rows), "rye|oat|Total");
    let (output, rows) = run_on_file("", "in.csv", "item,n\nTotal,9\nrye,4\noat,5\n");
    output.says("kept what may be the totals on line 2");
    assert_eq!(labels(&rows), "Total|rye|oat");
}

#[test]
fn a_formula_that_sums_its_column_marks_totals_even_with_no_result() {
    for total in [
        json!(["Total", {"formula": "SUM(B2:B3)"}]),
        json!([null, {"formula": "SUBTOTAL(109,Loaves[n])", "result": 4}]),
    ] {
        let rows = json!([["item", "n"], ["rye", 4], ["oat", 5], total]);
        let (output, rows) = run_on_file("", "in.xlsx", workbook(&[Sheet::new("May", rows)]));
        output.says("left out the totals on line 4");
        assert_eq!(labels(&rows), "rye|oat");
    }
}

#[test]
fn plain_units_are_left_out() {
    for units in [",kg,€", "-,[g],(EUR)", "Unit,bushel,km/h", ",m²,", ",-,"] {
        let (output, rows) =
            run_on_file("", "in.csv", format!("item,a,b\n{units}\nrye,1,2\noat,3,4\n"));
        output.says("left out the units on line 2");
        assert_eq!(labels(&rows), "rye|oat", "{units}");
    }
}

#[test]
fn a_first_record_with_words_for_numbers_is_kept() {
    for first in
        ["spelt,kg,€", "m,s,", ",n/a,n/a", ",absent,", ",A,B", ",[redacted],[redacted]", "Unit,1,2"]
    {
        let rows = run_on_file("", "in.csv", format!("item,a,b\n{first}\nrye,1,2\noat,3,4\n")).1;
        assert_eq!(rows.as_array().unwrap().len(), 3, "{first}");
    }
}

#[test]
fn summary_rows_keep_keeps_them_and_no_other_row_gets_a_new_id() {
    let project = reader_project("");
    project.stage("in.csv", "item,n\n,kg\nrye,4\noat,5\nTotal,9\n").run(&[]).exits(0);
    let ids = project.column("read", "/source_guid");
    set_data_source(&project, "summary_rows: keep");
    let output = project.run(&[]).exits(0);
    assert!(!output.stderr.contains("warning"), "{}", output.stderr);
    assert_eq!(labels(&rows_of(&project)), "|rye|oat|Total");
    let all_ids = project.column("read", "/source_guid");
    assert_eq!(json!([all_ids[1], all_ids[2]]), ids);
}
