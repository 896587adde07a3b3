//! Factors, dates and saved models, on files as people save them.

use std::fs;

use itertools::Itertools;

use super::{assert_refused, json, lossd, terms};
use crate::support::assert_close;

/// Exactly on 1 + 2x, and 10 more at the site "b".
const ROWS: [(u8, &str, u8); 8] = [
    (1, "a", 3),
    (2, "b", 15),
    (3, "a", 7),
    (4, "b", 19),
    (5, "a", 11),
    (6, "b", 23),
    (8, "a", 17),
    (9, "b", 29),
];

/// The header, and a line for each row with its number from 1 and its cells put into `pattern`.
fn written(header: &str, pattern: &str) -> String {
    let lines = ROWS.iter().zip(1..).map(|((x, site, y), number)| {
        let flag = if *site == "b" { "TRUE" } else { "false" };
        [
            ("N", &*number.to_string()),
            ("X", &x.to_string()),
            ("Y", &y.to_string()),
            ("S", site),
            ("B", flag),
        ]
        .iter()
        .fold(pattern.to_owned(), |line, (mark, cell)| line.replace(mark, cell))
    });
    format!("{header}\n{}\n", lines.format("\n"))
}

#[test]
fn what_r_pandas_and_numpy_write_gives_the_same_fit() {
    let comments = format!("{}x,site,y", "# about x, site, y\n".repeat(80));
    for table in [
        written("x,site,y", "X,S,Y"),
        written("x,site,y", "X,B,Y"),
        written("x  site y", " X S  Y"),
        written("# x site y", "X S Y"),
        written(&comments, "X,S,Y"),
        written("Yields\n# columns: x, site, y\n# in tonnes\nx,site,y", "X,S,Y"),
        written(r#""x" "site" "y""#, r#""N" X "S" Y"#),
        written("\"x\"\t\"site\"\t\"y\"", "\"N\"\tX\t\"S\"\tY"),
        written(r#""","x","site","y""#, r#""N",X,"S",Y"#),
        written("UNNAMED: 0,x,site,y", "N,X,S,Y"),
        written("plot,x,site,y,farm,remark", "plot N,X,S,Y,home,"),
    ] {
        let windows = format!("\u{feff}{}", table.replace('\n', "\r\n"));
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect_vec();
        let semicolons = windows.replace(',', ";");
        for bytes in [table.as_bytes(), windows.as_bytes(), semicolons.as_bytes(), &utf16] {
            let fit = json("fit - --target y", bytes);
            assert_close(&terms(&fit["fits"][0], "estimate"), &[1.0, 2.0, 10.0], 1e-9, 0.0, &table);
        }
    }
}

#[test]
fn row_names_are_not_taken_for_the_first_column_when_last_cells_are_empty() {
    let empty = written(r#""x","site","y","note""#, r#""N",X,"S",Y,"#);
    assert_refused("fit - --formula y~x+site", &empty, "may be a row name");
    let fit = json("fit - --formula y~x+site", empty.replace(",29,", ",29,late"));
    assert_close(&terms(&fit["fits"][0], "estimate"), &[1.0, 2.0, 10.0], 1e-9, 0.0, "one note");
}

#[test]
fn a_stray_word_never_makes_a_factor() {
    let table = written("x,site,y", "X,S,Y").replace("\n3,", "\n?,");
    assert_refused("fit - --target y", &table, r#"line 4, column "x""#);
    let fit = json("fit - --target y --missing ? --skip-missing", &table);
    assert_close(&terms(&fit["fits"][0], "estimate"), &[1.0, 2.0, 10.0], 1e-9, 0.0, "declared");
}

#[test]
fn na_may_be_a_label() {
    let table = written("x,site,y", "X,S,Y").replace(",a,", ",NA,");
    assert_refused("fit - --target y", &table, "--keep-na");
    let fit = json("fit - --target y --keep-na", &table);
    assert_close(&terms(&fit["fits"][0], "estimate"), &[1.0, 2.0, 10.0], 1e-9, 0.0, "kept");
}

#[test]
fn dates_are_days_since_1970_unless_they_could_be_mistaken() {
    // The last day of 2023 is day 19,722.
    let want = [1.0 - 2.0 * 19_722.0, 2.0, 10.0];
    for (date, flag) in [
        ("2024/01/0X", ""),
        ("X Jan 2024", ""),
        ("0X/01/2024", " --dates day-first"),
        ("1/X/2024", " --dates month-first"),
    ] {
        let table = written("x,site,y", &format!("{date},S,Y"));
        let fit = json(&format!("fit - --target y{flag}"), &table);
        assert_close(&terms(&fit["fits"][0], "estimate"), &want, 1e-9, 0.0, date);
        if !flag.is_empty() {
            assert_refused("fit - --target y", &table, "--dates");
        }
    }
}

#[test]
fn a_saved_model_predicts_by_name_and_by_group() {
    let folder = tempfile::tempdir().unwrap();
    let model = folder.path().join("model.json").display().to_string();
    for fit in ["--formula y~site+x", "--formula y~x --group site"] {
        assert!(
            lossd(&format!("fit - {fit} --save {model}"), written("x,site,y", "X,S,Y")).succeeded
        );
        let ran = lossd(&format!("predict {model} -"), "Site,X\nb,100\na,50\n");
        let mut reader = csv::Reader::from_reader(ran.out.as_bytes());
        let column =
            reader.headers().unwrap().iter().position(|name| name == "fitted").expect(&ran.errors);
        let fitted =
            reader.records().map(|row| row.unwrap()[column].parse().unwrap()).collect_vec();
        assert_close(&fitted, &[211.0, 101.0], 1e-9, 0.0, fit);
        assert_refused(&format!("predict {model} -"), "site,x\nb,1\nc,1\n", "line 3");
    }
}

#[test]
fn a_skewed_column_is_drawn_on_a_logarithmic_axis() {
    let plot = tempfile::NamedTempFile::new().unwrap();
    let table = "x,y\n0.01,1\n0.2,2.1\n1,2.9\n8,4\n90,5.2\n2000,5.9\n30000,7\n";
    assert!(
        lossd(&format!("fit - --formula y~log(x) --plot {}", plot.path().display()), table)
            .succeeded
    );
    let picture = fs::read_to_string(&plot).unwrap();
    let labels = picture.split(['<', '>']).map(str::trim).collect_vec();
    assert!(["0.1", "10", "1000"].iter().all(|tick| labels.contains(tick)), "{picture}");
    assert!(picture.contains("<polygon"), "there is no band");
}
