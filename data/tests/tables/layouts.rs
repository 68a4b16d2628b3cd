//! What stands above, among and below the rows.

use super::*;

#[test]
fn units_preambles_comments_and_footers_change_nothing_but_the_notices() {
    let (clean, rows) = (split(&(HEADER.to_owned() + &rows())), rows());
    assert_eq!(clean.notices, [""; 0]);
    let (first, rest) = rows.split_at(rows.match_indices('\n').nth(20).unwrap().0 + 1);
    let comments = "# gain=2\n".repeat(300);
    for (text, told) in [
        (format!("{HEADER}degC,%,text\n{rows}"), "line 2 is read as units"),
        (format!("{HEADER}[°C],[-],\n{rows}"), "units"),
        (format!("{HEADER}C,,\n{rows}"), "units"),
        (format!("{HEADER}-,-,\n{rows}"), "units"),
        (format!("{HEADER}Celsius,1\n{rows}"), "units"),
        (format!("{HEADER}(K),(%),-\nfloat,float,str\n{rows}"), "lines 2 to 3"),
        (format!("{HEADER}C,%,\n{first}{HEADER}C,%,\n{rest}"), "units"),
        (
            format!(
                "\"TOA5\",\"site\",\"CR300\",\"77\"\n{HEADER}\"degC\",\"%\",\"\"\n\"Avg\",\"Avg\",\"Smp\"\n{rows}"
            ),
            "lines 3 to 4",
        ),
        (format!("TOA5,site,CR300\n{HEADER}degC,%,\n{rows}"), "starts at line 2"),
        (format!("Serial,12345\nrate=1,gain=2,mode=a\n{HEADER}{rows}"), "starts at line 3"),
        (format!("Results,by me,today\n\n{HEADER}{rows}"), "starts at line 3"),
        (format!("# logger v2\n# rate: 1 Hz, gain: 2, mode a\n{HEADER}{rows}"), "starts at line 3"),
        (format!("# one, two, three\n{HEADER}{rows}"), "starts at line 2"),
        (format!("{comments}{HEADER}{rows}"), "starts at line 301"),
        (format!("{HEADER}{first}# reboot\n{rest}"), "1 comment, the first at line 23"),
        (
            format!("{HEADER}{first}# a 5\" pipe,\"open\n// b,c,d\n; e\n% f\n#1.5,2,run\n{rest}"),
            "comments",
        ),
        (format!("{HEADER}{rows}End of log\nrows: 60\n"), "from line 62 on"),
        (format!("{HEADER}{rows},,\nTotal,3000,\n"), "note below the table"),
        (format!("{HEADER}{rows}21.50,4"), "line 62 is cut short"),
        (format!("{HEADER}{rows}21.50,44.5,wa"), "cut short"),
        (format!("{HEADER}{rows}21.50,44.5,\"wa"), "cut short"),
        (format!("4.5,run\n{HEADER}{rows}"), "starts at line 2"),
        (format!(".50,44.5,run\n21.50,44.5,run\n{HEADER}{rows}"), "starts at line 3"),
        (format!("0.25,0.5,ok\n\n{HEADER}{rows}"), "starts at line 3"),
        (format!("{}{HEADER}{rows}", "gain,2\n".repeat(50)), "starts at line 51"),
        (format!("{HEADER}4.5,run\n{rows}"), "line 2 lacks its start"),
    ] {
        let data = split(&text);
        assert_eq!(
            (data.checksum, data.schema.to_json()),
            (clean.checksum, clean.schema.to_json()),
            "{text}"
        );
        assert_told(&data.notices, told);
        assert_eq!(
            predicted(&clean, &text).examples.rows(),
            60 + usize::from(text.contains("\n,,\n")),
            "{text}"
        );
    }
    for start in ["4.5,run", "un", ",run", ".50,44.5,run", "50,44.5,run", "1.50,44.5,run"] {
        let data = split(&format!("{start}\n{rows}"));
        assert_eq!(data.checksum, clean.checksum, "{start}");
        assert_told(&data.notices, "line 1 ");
    }
}

#[test]
fn totals_below_dated_rows_are_no_row() {
    let row = |at: usize| format!("2024-03-{},{at},{}.5\n", 13 + at % 5, 2 * at);
    let text = "day,hours,energy\n".to_owned() + &String::from_iter((0..60).map(row));
    let (clean, summed) = (split(&text), split(&format!("{text}Total,1770,3570.0\n")));
    assert_eq!(
        (summed.checksum, summed.schema.to_json()),
        (clean.checksum, clean.schema.to_json())
    );
    assert_told(&summed.notices, "from line 62 on");
}

#[test]
fn units_are_found_under_a_column_that_the_model_does_not_take() {
    let text = format!("{HEADER}C,,\n{}", rows());
    let data = split_with(&text, |it| it.ignore.push("temp".into()));
    assert_eq!(predicted(&data, &text).examples.rows(), 60);
}

#[test]
fn a_header_may_be_a_comment_or_start_like_one() {
    let clean = split(&(HEADER.to_owned() + &rows()));
    let saved = format!("# by numpy\n# {HEADER}{}", rows());
    assert_eq!(split(&saved).checksum, clean.checksum);
    assert_eq!(predicted(&clean, &saved).examples.rows(), 60);
    assert_eq!(predicted(&split(&saved), "hum,temp\n44,20\n").examples.rows(), 1);
    for name in ["#", "# of items", "% fat"] {
        let data = split(&format!("{name},hum,state\n{}", rows()));
        assert_eq!(
            (data.checksum, data.schema.columns[0].name.as_deref()),
            (clean.checksum, Some(name))
        );
    }
}

#[test]
fn a_cell_that_starts_like_a_comment_is_data() {
    let count = |text: &str| Some(split(text)).map(|it| it.train.rows() + it.test.rows());
    assert_eq!(count(&table(0, |row, _| ["#ff0000", "#00ff00"][row % 2].into())), Some(60));
    assert_eq!(count(&table(0, |row, it| if row % 9 == 0 { "#N/A" } else { it }.into())), Some(60));
    assert_eq!(count(&table(0, |row, it| if row % 9 == 0 { "#NV" } else { it }.into())), Some(60));
    assert_eq!(count(&table(0, |row, _| ["% of GDP", "USD"][row % 2].into())), Some(60));
}

#[test]
fn a_bad_row_is_not_taken_for_units_or_for_a_note() {
    let rows = rows();
    for (text, cause) in [
        (format!("{HEADER}warm,damp,run\n{rows}"), "line 2, column 1 (\"temp\"): \"warm\" is not"),
        (format!("{HEADER}21.50,44.5,run\nwarm,damp,odd\n{rows}"), "line 3, column 1"),
        (format!("{HEADER}21.50,44.5\n{rows}"), "line 2 has 2 columns"),
        (format!("{rows}{HEADER}{rows}"), "if this line is the header, pass --skip 60"),
        (format!("{HEADER}{rows}oops\n{rows}"), "line 62 has 1 column, but line 1 has 3"),
        (format!("{HEADER}{rows}1,2\n3,4\n"), "line 62 has 2 columns"),
        (format!("1,2,3,run\n{rows}"), "line 1 has 4 columns, but line 2 has 3"),
    ] {
        let refusal = refusal(&text, |_| {});
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_prediction_has_a_row_for_each_empty_one() {
    let data = split(&(HEADER.to_owned() + &rows()));
    let features = |data, text| gathered(&predicted(data, text).examples).0;
    assert_eq!(
        features(&data, "temp,hum\n20,50\n,\n\n28,50\n"),
        features(&data, "temp,hum\n20,50\nNA,NA\n28,50\n")
    );
    assert_eq!(features(&data, ",\n20,50\n"), features(&data, "temp,hum\nNA,NA\n20,50\n"));
    let one = split_with(&(HEADER.to_owned() + &rows()), |it| it.ignore.push("hum".into()));
    assert_eq!(
        features(&one, "temp\n\n20\n\n\"\"\n28\n\n"),
        features(&one, "temp\nNA\n20\nNA\nNA\n28\n")
    );
    assert_told(&predicted(&one, "temp\n20\n\n").notices, "1 empty line at the end");
}

#[test]
fn a_last_row_with_a_short_number_gets_its_prediction() {
    let text = format!("temp,hum\n{}20.25,44", "21.50,44.5\n".repeat(40));
    let rows = predicted(&split(&(HEADER.to_owned() + &rows())), &text);
    assert_eq!(rows.examples.rows(), 41);
    assert_told(&rows.notices, "line 42 ends in a shorter cell");
}

#[test]
fn categories_are_neither_units_nor_settings() {
    let rows = String::from_iter((0..60).map(|row| format!("{},c{}\n", 2 + row % 3, row % 2)));
    let data = split_with(&format!("doors,car\n5more,van\n5more,van\n{rows}"), |it| {
        it.categorical.push("doors".into());
    });
    assert_eq!(data.schema.classes(), ["c0", "c1", "van"]);

    let rows = String::from_iter((0..60).map(|row| format!("a{},b{}\n", row % 3, row % 2)));
    assert_eq!(split(&format!("Q1: diet,Q2: sport\n{rows}")).schema.label(), Some("Q2: sport"));
}

#[test]
fn a_line_of_the_features_names_above_the_header_is_a_title_for_the_model_too() {
    for above in ["temp,hum,\nRoom 2\n\n", "temp,hum,\n1\n", &format!("columns,are,{HEADER}")] {
        let text = format!("{above}{HEADER}{}", rows());
        let schema = split(&text).schema;
        let again = csv(&text).read(&schema, Purpose::Training, &Options::default()).unwrap();
        assert_eq!(again.examples.rows(), 60, "{above}");
    }
}

#[test]
fn a_file_is_tested_on_the_rows_that_it_was_trained_on() {
    let with_temps = |temp: fn(usize) -> String| {
        rows_with(|row, cells| *cells = [temp(row), "NA".into(), format!("c{}", row % 2)])
    };
    // The last rows mislead: the first column has numbers in one file, and categories in the others.
    let silent =
        with_temps(|row| if row < 20 { (row * 7 % 13).to_string() } else { String::new() });
    let mixed = with_temps(|row| {
        format!("{}{}", if row % 5 == 1 || row < 40 && row > 0 { "k" } else { "" }, row % 3)
    });
    for body in [format!("{silent}21,4\n60\n"), format!("C,\n{mixed}"), format!("C,,text\n{mixed}")]
    {
        let text = HEADER.to_owned() + &body;
        let data = split(&text);
        assert_eq!(data.train.rows() + data.test.rows(), 60, "{body}");
        let again = csv(&text).read(&data.schema, Purpose::Testing, &Options::default()).unwrap();
        assert_eq!(again.examples.rows(), 60, "{body}");
    }
}

#[test]
fn one_labelled_row_may_stand_below_units() {
    let schema = split(&(HEADER.to_owned() + &rows())).schema;
    let text = format!("{HEADER}degC,%,\n{}\n", rows().lines().next().unwrap());
    let one = csv(&text).read(&schema, Purpose::Testing, &Options::default()).unwrap();
    assert_eq!(one.examples.rows(), 1);
}
