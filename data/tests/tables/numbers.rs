//! Constants, offsets, markers, and rows far from the training rows.

use tallygrad_core::train::Scaling;

use super::*;

#[test]
fn a_column_that_was_constant_has_no_effect() {
    for gap in ["101325.3", "", "-9999"] {
        let data = split(&table(1, |row, _| if row % 9 == 0 { gap } else { "101325.3" }.into()));
        assert_told(&data.notices, "column 2 (\"hum\") is constant");
        let rows = predicted(&data, "temp,hum\n20,100900\n");
        assert!(gathered(&rows.examples).0[1].abs() < 1e-20);
        assert_told(&rows.notices, "no effect");
    }
    assert_told(&split(&table(1, |_, _| "lab".into())).notices, "is constant");

    // The release stored a divisor of 1.
    let mut data = split(&table(1, |_, _| "7".into()));
    let scaling =
        Scaling::PerFeature { shifts: vec![22.0, 7.0].into(), divisors: vec![3.0, 1.0].into() };
    data.train = data.train.scaled(scaling).unwrap();
    assert_told(&predicted(&data, "temp,hum\n20,9\n").notices, "seems to have been constant");
}

#[test]
fn a_large_offset_keeps_its_differences() {
    let expected = gathered(&split(&table(0, |row, _| row.to_string())).train).0;
    let cells: [fn(usize) -> String; 5] = [
        |row| (1_767_000_000_123 + 100 * row as u64).to_string(),
        |row| (1_767_000_000_000_000_000 + 10_000_000 * row as u64).to_string(),
        |row| (4_000_000_001 + row as u64).to_string(),
        |row| format!("47.3769{row:02}"),
        |row| format!("-122.4194{:02}", 99 - row),
    ];
    for cell in cells {
        let data = split(&table(0, |row, _| cell(row)));
        assert_told(&data.notices, "is subtracted first");
        assert!(data.schema.to_json().starts_with("{\"format\":3"));
        let features = gathered(&data.train).0;
        assert!(features.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-3), "{}", cell(0));
        let again = predicted(&data, &table(0, |row, _| cell(row)));
        assert!(again.notices.is_empty() && gathered(&again.examples).0.contains(&features[0]));
    }
    let labels = |offset: u64| {
        gathered(&split(&table(2, |row, _| (offset + 7 * row as u64).to_string())).train).1
    };
    assert!(labels(1_767_000_000_000).iter().zip(labels(5)).all(|(a, b)| (a - b).abs() < 1e-4));
    // An `f32` holds every digit of these.
    assert_eq!(split(&table(0, |row, _| format!("1013.{:02}", row % 9))).notices, [""; 0]);
}

#[test]
fn markers_and_what_c_prints_are_missing() {
    let with =
        |column, cell: &str| table(column, |row, it| if row % 13 == 5 { cell } else { it }.into());
    let (emptied, clean) = (split(&with(0, "")), split(&with(0, "20")));
    let gaps = gathered(&predicted(&clean, &with(0, "")).examples);
    let markers =
        ["-9999", "-999.0", "9999", "65535", "-32768", "1e30", "9.9E+37", "-127", "-999.9"];
    let words =
        ["-nan", "nan(ind)", "-nan(ind)", "-1.#IND", "1.#QNAN0", "inf", "-Inf", "ovf", "#DIV/0!"];
    for cell in markers.into_iter().chain(words) {
        let data = split(&with(0, cell));
        assert_eq!(data.checksum, emptied.checksum, "{cell}");
        assert_told(&data.notices, "imputed 5 missing cells");
        assert_eq!(gathered(&predicted(&clean, &with(0, cell)).examples), gaps, "{cell}");
    }
    let both = with(0, "-9999").replacen("-9999", "-999", 1).replacen("-9999", "9999", 1);
    assert_eq!(split(&both).checksum, emptied.checksum);
    let kept = split_with(&with(0, "-9999"), |it| it.not_missing.push("-9999".into()));
    assert!(kept.checksum != emptied.checksum && kept.notices.is_empty());

    for label in [|row: usize| (row % 2).to_string(), |row: usize| format!("{row}.5")] {
        let with = |cell: &str| {
            split(&table(2, |row, _| if row % 13 == 5 { cell.into() } else { label(row) }))
        };
        assert_eq!(with("-9999").checksum, with("").checksum);
    }
}

#[test]
fn another_marker_gets_advice_that_works_and_is_remembered() {
    let with = |cell: &str| table(0, |row, it| if row % 13 == 5 { cell } else { it }.into());
    assert_told(&split(&with("85")).notices, "pass --missing temp=85");
    for (cell, flag) in [("85.00", "temp=85"), ("ERR", "x,ERR")] {
        let data = split_with(&with(cell), |it| it.missing.push(flag.into()));
        assert_eq!(data.checksum, split(&with("")).checksum);
        let features = |cell| gathered(&predicted(&data, &with(cell)).examples);
        assert_eq!(features(cell), features(""));
    }
}

#[test]
fn rows_far_from_the_training_rows_get_a_notice() {
    let text = HEADER.to_owned() + &rows();
    let data = split(&text);
    assert_eq!(predicted(&data, &text).notices, [""; 0]);
    let fahrenheit = table(0, |_, it| (it.parse::<f64>().unwrap() * 1.8 + 32.0).to_string());
    assert_told(
        &predicted(&data, &fahrenheit).notices,
        "(\"temp\") is far outside the training range, about 14 dev",
    );
    assert_told(&predicted(&data, "temp,hum\n20,50\n20,500\n").notices, "\"500\" at line 3");

    // A long tail in training is no news later.
    let skewed = text + &rows().repeat(4) + "21,150,run\n";
    assert_eq!(predicted(&split(&skewed), &skewed).notices, [""; 0]);
}

#[test]
fn one_marker_does_not_hide_another() {
    let with = |a: &str, b: &str| {
        split(&table(0, |row, it| [a, b].get(row % 20).unwrap_or(&it).to_string()))
    };
    for (known, other) in [("-9999", "-9998"), ("-9999", "-8888"), ("9999", "9998")] {
        let data = with(known, other);
        assert_eq!(data.checksum, with("", other).checksum);
        assert_told(&data.notices, &format!("pass --missing temp={other}"));
    }
    for marker in ["-8888", "-7777"] {
        assert_told(&with("-8888", "-7777").notices, &format!("pass --missing temp={marker}"));
    }
    let answers = table(0, |row, _| if row % 20 == 0 { 99 } else { 1 + row % 5 }.to_string());
    assert_told(&split(&answers).notices, "pass --missing temp=99");
}

#[test]
fn a_high_price_is_no_marker() {
    let with = |top: usize| table(0, |row, _| if row == 7 { top } else { 3 * row }.to_string());
    let kept = split_with(&with(999), |it| it.not_missing.push("999".into()));
    assert_eq!(split(&with(999)).checksum, kept.checksum);
    let rows = predicted(&split(&with(21)), "temp,hum\n999,50\n");
    assert!(gathered(&rows.examples).0[0] > 15.0);
    assert_told(&rows.notices, "far outside the training range");
}

#[test]
fn a_column_whose_deviation_is_one_is_not_taken_for_a_constant() {
    let text = table(0, |row, _| ["-1", "1"][row % 2].into());
    let data = split_with(&text, |it| it.train_on_all = true);
    assert_eq!(predicted(&data, &text).notices, [""; 0]);
}
