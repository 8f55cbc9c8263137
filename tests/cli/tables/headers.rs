//! Tests how the header of a CSV file is found, and what its columns are called.

use serde_json::json;

use super::{column_names, csv_rows, run_expecting_error, run_on_file};

#[test]
fn a_later_line_of_data_does_not_replace_the_header() {
    for (text, header) in [
        ("Mail copies\nann@a.test;bo@a.test\ncy@a.test;di@a.test\n", "Mail copies"),
        ("Part codes\nK1|K2\nK3|K4\nK5|K6\n", "Part codes"),
        ("note\nrye\noats\n\nsoft;warm\nhard;cold\n", "note"),
        ("Loaf kind,shelf\nrye,Bread|Dark\nspelt,Bread|Light\n", "Loaf kind|shelf"),
        ("name,,city\nAnn,new,Bonn\n\nBo,old,Graz\nCy,new,Linz\n", "name|column_2|city"),
        ("Company name\nMill\nCorner Bakery\nStone Oven\n", "Company name"),
        ("name,\nAnn,3\nBo,4\n", "name|column_2"),
    ] {
        let rows = csv_rows(text);
        assert_eq!(column_names(&rows), header);
        let lines = text.lines().filter(|line| !line.is_empty()).count();
        assert_eq!(rows.as_array().unwrap().len(), lines - 1, "{text}");
    }
}

#[test]
fn a_stray_delimiter_is_reported_and_does_not_move_the_header() {
    let text =
        "Loaf code,shelf\nL1,Bread|Dark\nL2,Bread|Light\nL3,Cake, iced|Round\nL4,Cake|Flat\n";
    run_expecting_error("", "in.csv", text).says("in.csv:4: the header on line 1 has 2 columns");
    let padded = "id,text,\n1,soft,\n2,warm, fresh,\n";
    run_expecting_error("", "in.csv", padded).says("in.csv:3: the header on line 1 has 3 columns");
}

#[test]
fn a_title_above_a_plain_header_needs_no_setting() {
    for (text, header) in [
        ("Loaves sold\nkind;sold\nrye;4\noat;5\n", "kind|sold"),
        ("Our staff,\nName,City\nAnn,Bonn\nBo,Graz\n", "Name|City"),
        ("Meidän leivät,,\nLaji,Jauho,Uuni\nRuis,Tumma,Kivi\n", "Laji|Jauho|Uuni"),
        ("Meidän leivät\n\nLaji;Jauho\nRuis;Tumma\n", "Laji|Jauho"),
        ("Loaves sold,,\nkind,2023,2024\nrye,4,6\noat,5,7\n", "kind|2023|2024"),
        ("Loaves sold,,\n\nid,note,note\n1,soft,warm\n2,hard,cold\n", "id|note|note_2"),
        ("Loaves sold,,\nid,name,\n1,rye,dark\n2,oat,light\n", "id|name|column_3"),
        (
            "Bakery,May,,\nBy,Ann,,\nid,name,price,day\n1,rye,2,Mon\n2,oat,3,Tue\n",
            "id|name|price|day",
        ),
        (
            "Bakery,,\nas of,,May\nfor,the,\nname,price,day\nrye,2,Mon\noat,3,Tue\n",
            "name|price|day",
        ),
        ("What buyers wrote\n\ntext\nSo soft\nToo dark\n", "text"),
        ("# Saved on Monday\nprice\n2\n3\n", "price"),
        ("```\nLoaves sold\nid;name\n1;rye\n```", "id|name"),
        ("Loaves sold\nid, name\n1, rye\n2, oat\n", "id|name"),
    ] {
        assert_eq!(column_names(&csv_rows(text)), header);
    }
}

#[test]
fn an_ambiguous_header_needs_header_row() {
    let text = "Flour pairs\nrye;spelt\noat;wheat\n";
    run_expecting_error("", "in.csv", text).says("on this line or on line 2").says("header_row");
    assert_eq!(column_names(&run_on_file("header_row: 1", "in.csv", text).1), "Flour pairs");
    assert_eq!(column_names(&run_on_file("header_row: 2", "in.csv", text).1), "rye|spelt");

    for text in [
        "Keyword,,\nloaf,dark,x\nbun,light,y\n",
        "name,score,score\nAnn,absent,absent\nBo,3,4\nCy,5,6\n",
        "shop,,loaves,buns\nCorner,Bonn,pending,pending\nMill,Graz,3,4\nOven,Linz,1,2\n",
        "Loaves sold,,\n1,2,3\n4,5,6\n",
        "By:,Ann,,\nOn:,Monday,,\nLaji,Jauho,Uuni,Maku\nRuis,Tumma,Kivi,Hapan\n",
        "Buyer message\n\nHello,loaf came\nHi,too dark\n",
        "Complaints,,\ntoo dark,high,open\nlate,low,closed\n",
        "flour,sold\nrye,3\noat,4\n\ncode,rate,day\n1,2,3\n4,5,6\n",
        "Buyer,Which flours?,\n,Rye,Oat\n101,Rye,\n102,Rye,Oat\n",
        "Bakery,Bonn\n\nid,amount\n1,2\n3,4\n",
        "Loaf kind,shelf\nrye,Bread|dark\noat,Cake|2\nspelt,Bun, iced|3\n",
    ] {
        run_expecting_error("", "in.csv", text).says("could be on this line").says("header_row");
    }
}

#[test]
fn repeated_and_unnamed_columns_get_names_of_their_own() {
    let rows = csv_rows("tag,tag,,tag_2,column_3,,tag,\n1,2,3,4,5,,6,\n7,8,,9,10,,11,\n");
    let expected = json!([
        {"tag": "1", "tag_3": "2", "column_3_2": "3", "tag_2": "4", "column_3": "5", "tag_4": "6"},
        {"tag": "7", "tag_3": "8", "column_3_2": "", "tag_2": "9", "column_3": "10", "tag_4": "11"},
    ]);
    assert_eq!(rows, expected);
}

#[test]
fn a_late_value_in_an_unnamed_column_changes_only_its_own_row() {
    let rows = csv_rows(&format!("id,\n{}2,check this\n", "1,\n".repeat(60)));
    assert_eq!(rows[0], json!({"id": "1"}));
    assert_eq!(rows[60], json!({"id": "2", "column_2": "check this"}));
}

#[test]
fn group_names_are_joined_to_column_names_that_need_them() {
    for (text, header) in [
        ("Loaf,,Sales,\nid,name,price,qty\n1,rye,2,3\n2,oat,4,5\n", "id|name|price|qty"),
        ("Loaf,Sold,\n,Q1,Q2\nrye,2,3\noat,4,5\n", "Loaf|Sold Q1|Sold Q2"),
        (",sold,sold\n,sum,max\nloaf,,\nrye,2,3\noat,4,5\n", "loaf|sold sum|sold max"),
        (",sold,\n,sum,max\nloaf,,\nrye,2,3\noat,4,5\n", "loaf|sold sum|sold max"),
        ("Bonn,,Graz,\nAm,Pm,Am,Pm\n1,2,3,4\n5,6,7,8\n", "Bonn Am|Bonn Pm|Graz Am|Graz Pm"),
    ] {
        let rows = csv_rows(text);
        assert_eq!(column_names(&rows), header);
        assert_eq!(rows.as_array().unwrap().len(), 2);
    }
}
