//! Classes, categories and tags.

use tallygrad_data::{Answer, Kind, Task};

use super::*;

fn labelled(names: &[&str]) -> String {
    table(2, |row, _| names[row % names.len()].into())
}

#[test]
fn names_keep_their_spelling_and_stay_apart() {
    for names in [
        ["001", "010", "100"],
        ["1.1", "1.10", "1.2"],
        ["+1", "2", "1e3"],
        ["01", "1", "2"],
        ["9007199254740992", "9007199254740993", "9007199254740994"],
    ] {
        let data = split_with(&labelled(&names), |it| it.task = Some(Task::Classification));
        assert_eq!(data.schema.classes(), names);
        let text = table(0, |row, _| names[row % 3].into());
        let data = split_with(&text, |it| it.categorical.push("temp".into()));
        assert!(
            matches!(&data.schema.columns[0].kind, Kind::Category { categories, .. } if *categories == names)
        );
    }
}

#[test]
fn a_whole_number_is_one_class_with_or_without_its_point() {
    let (plain, floats) = (split(&labelled(&["0", "1"])), split(&labelled(&["0.0", "1.0"])));
    assert_eq!(split(&labelled(&["0", "1", "0.0", "1.0"])).schema.classes(), ["0", "1"]);
    assert_eq!(floats.schema.classes(), ["0.0", "1.0"]);
    assert_eq!(floats.schema.by_value().target, plain.schema.target);
    for (schema, names) in [(&plain.schema, ["00", "1.0"]), (&floats.schema, ["0", "1"])] {
        let again = csv(&labelled(&names)).split(Some(schema), &Options::default());
        assert_eq!(again.unwrap().checksum, plain.checksum);
    }
}

#[test]
fn a_name_that_looks_missing_is_kept_where_that_is_plain_and_else_when_asked() {
    assert_eq!(split(&labelled(&["APAC", "EU", "NA"])).schema.classes(), ["APAC", "EU", "NA"]);
    assert_eq!(split(&labelled(&["None", "a", "b"])).schema.classes().len(), 3);
    let declared = split_with(&labelled(&["APAC", "EU", "NA"]), |it| it.missing.push("NA".into()));
    assert_eq!(declared.schema.classes(), ["APAC", "EU"]);
    for word in ["NA", "N/A", "null", "nan"] {
        let text = labelled(&[word, "x", "y"]);
        assert_told(&split(&text).notices, &format!("if it is a class, pass --not-missing {word}"));
        let kept = split_with(&text, |it| it.not_missing.push(word.into()));
        assert_eq!(kept.schema.classes(), [word, "x", "y"]);
        let again = csv(&text).read(&kept.schema, Purpose::Testing, &Options::default());
        assert_eq!(again.unwrap().examples.rows(), 60);

        let text = table(0, |row, _| [word, "x", "y"][row % 3].into());
        assert_told(&split(&text).notices, "if it is a category");
        assert_eq!(split_with(&text, |it| it.not_missing.push(word.into())).train.width(), 4);
    }
}

#[test]
fn several_labels_are_columns_or_tags() {
    let multi = |it: &mut Options| it.task = Some(Task::MultiLabel);
    let cell = |row: usize, _: &str| ["0,no", "1,no", "0,YES", "1.0,true"][row % 4].into();
    let text = table(2, cell).replace("state", "cat,dog");
    let columns = split_with(&text, |it| it.label = Some("cat,dog".into()));
    assert_eq!(columns.schema.labels(), ["cat", "dog"]);
    for both in ["cat|dog", "dog;cat", "\"cat, dog\"", "\"['cat', 'dog']\""] {
        let tags = split_with(&labelled(&["", "cat", "dog", both]), multi);
        assert_eq!(
            (gathered(&tags.train), &tags.schema.target),
            (gathered(&columns.train), &columns.schema.target)
        );
    }
    assert_eq!(predicted(&columns, &text).examples.rows(), 60);
    assert!(
        matches!(columns.schema.answer(&[-1.0, 2.0]), Ok(Answer::Labels { names, .. }) if names == ["dog"])
    );
    assert!(refusal(&text, |it| it.label = Some("hum,cat".into())).contains("must be 0 or 1"));
    assert!(refusal(&labelled(&["0", "1"]), multi).contains("pass --task binary"));
    let regression =
        |it: &mut Options| (it.label, it.task) = (Some("hum,cat".into()), Some(Task::Regression));
    assert!(refusal(&text, regression).contains("only --task multi-label"));
}

#[test]
fn a_category_takes_one_number_and_gives_the_bits_of_its_expansion() {
    let text =
        table(0, |row, _| if row % 11 == 0 { String::new() } else { format!("k{}", row % 7) });
    let data = split(&text);
    let all =
        csv(&text).read(&data.schema, Purpose::Training, &Options::default()).unwrap().examples;
    assert_eq!((all.width(), Examples::bytes_held(&[&all, &all])), (8, 60 * 3 * 4));

    let (features, labels) = gathered(&all);
    let classes: Vec<i32> = bytemuck::cast_slice(&labels).into();
    let wide = Vec::from_iter(classes.iter().map(|&class| f64::from(class)));
    let bytes = [bytemuck::cast_slice::<_, u8>(&features), bytemuck::cast_slice(&wide)].concat();
    assert_eq!(data.checksum, crc32fast::hash(&bytes));
    let standard =
        |rows: Examples<'static>| gathered(&rows.clone().scaled(rows.standard_scaling()).unwrap());
    assert_eq!(standard(all), standard(Examples::floats(8, features, classes).unwrap()));
}

#[test]
fn numbers_that_differ_only_in_spelling_are_classes() {
    let sections = ["1.1", "1.10", "1.2"];
    let data = split(&labelled(&sections));
    assert_eq!(data.schema.classes(), sections);
    assert_told(&data.notices, "pass --task regression");
    assert!(split(&labelled(&["1.1", "1.15", "1.2"])).schema.classes().is_empty());
}
