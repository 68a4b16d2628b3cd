//! CSV and TSV files as people save them, good and bad.

mod common;

use common::{Folder, gzip};

fn rows() -> String {
    let row = |row: usize| format!("{}.5,{},{}\n", row % 2 * 3, 1000 * (row % 7), row % 2);
    (0..40).map(row).collect()
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

fn each_line(text: &str, change: impl Fn(usize, &str) -> String) -> String {
    text.lines().enumerate().map(|(at, line)| change(at, line) + "\n").collect()
}

#[test]
fn a_table_gives_the_same_model_however_it_was_saved() {
    let folder = Folder::new();
    let hash = |contents: &[u8]| {
        folder.write("data", contents);
        folder.train("--data data --epochs 1")["weights_sha256"].clone()
    };
    let clean = format!("größe,b,label\n{}", rows());
    let (expected, european) = (hash(clean.as_bytes()), clean.replace(',', ";").replace('.', ","));
    let number =
        |at: usize, first: &str| at.checked_sub(1).map_or(first.into(), |at| at.to_string());
    for variant in [
        rows(),
        format!("\u{feff}{}", rows()),
        format!("0,1,2\n{}", rows()),
        format!("2019,2020,label\n{}", rows().replace(",0\n", ",cat\n").replace(",1\n", ",dog\n")),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace('\n', "\n\n,,\n"),
        clean.replace('\n', ",,\n"),
        clean.replace(',', " ,\u{a0}"),
        clean.replace(',', "\t"),
        clean.replace(',', "|"),
        clean.replace(",0\n", ",\"a, cat\"\n").replace(",1\n", ",dog\n"),
        clean.replace(",0\n", ",9.0\n").replace(",1\n", ",10\n"),
        clean.trim_end().to_owned(),
        each_line(&clean, |_, line| format!("\"{}\"", line.replace(',', "\", \""))),
        each_line(&clean, |_, line| format!(",{line}")),
        each_line(&clean, |at, line| format!("{},{line}", number(at, ""))),
        each_line(&clean, |at, line| format!("{},{line}", number(at, "Id"))),
        each_line(&clean, |at, line| if at == 0 { line.into() } else { format!("r{at},{line}") }),
        each_line(&clean, |at, line| {
            format!("{line}{}", ["", "\ngröße,b,label"][usize::from(at == 9)])
        }),
        format!("Results of 2024\nexported by me, today\n\n{clean}"),
        format!("Results,,\n,,\n{clean}"),
        format!("Results\n{}", rows()),
        format!("sep=;\n{european}"),
        format!("Ergebnis, vorläufig\n{european}"),
        rows().replace(',', ";").replace('.', ","),
        european.replace("000;", ".000;"),
        european.replace(';', "\t"),
        each_line(&european, |_, line| format!("\"{}\"", line.replace(';', "\",\""))),
        clean.replace(',', ";").replace("000;", ",000;"),
    ] {
        assert_eq!(hash(variant.as_bytes()), expected, "{variant}");
    }
    for variant in [
        gzip(clean.as_bytes()),
        utf16(&format!("\u{feff}{clean}"), u16::to_le_bytes),
        utf16(&format!("\u{feff}{clean}"), u16::to_be_bytes),
        clean.chars().map(|c| c as u8).collect(),
    ] {
        assert_eq!(hash(&variant), expected);
    }
}

#[test]
fn an_ambiguous_table_names_the_flag_that_settles_it() {
    let folder = Folder::new();
    let hash = |args: &str| folder.train(&format!("--epochs 1 {args}"))["weights_sha256"].clone();
    let table = |mark: &str, delimiter: &str| {
        String::from_iter(
            (0..20).map(|row| format!("{}{mark}250{delimiter}{}\n", row % 3 + 1, row % 2)),
        )
    };
    folder.write("doubtful", table(".", ";"));
    folder.write("decimals", table(".", ","));
    folder.write("spaces", table(".", " "));
    folder.refuses(
        "--data doubtful",
        "line 1, column 1: \"1.250\" could have decimals or thousands; pass --decimal",
    );
    folder.refuses("--data spaces", "--delimiter");
    assert_eq!(hash("--data doubtful --decimal point"), hash("--data decimals"));
    assert_eq!(hash("--data spaces --delimiter space"), hash("--data decimals"));

    folder.write(
        "rare",
        format!("1,5,rare\n{}", rows().replace(",0\n", ",a\n").replace(",1\n", ",b\n")),
    );
    let log = folder.log("--data rare --epochs 1");
    assert!(log.starts_with(
        "rare: line 1 is read as a header, though it has numbers; if it is data, pass --header no\n"
    ));
    assert!(
        folder
            .log("--data rare --epochs 1 --header no")
            .contains("33 rows to train and 8 to test, 2 features, 3 classes")
    );
    assert!(folder.log("--data rare --epochs 1 --skip 11").contains("24 rows to train"));
}

#[test]
fn a_bad_table_gives_one_line() {
    let folder = Folder::new();
    folder.refuses("--data missing.csv", "missing.csv: ");
    let zipped = gzip(rows().as_bytes());
    let ending =
        |last: &str| format!("a,b,c\r\n\r\n{}{last}", rows().replace('\n', "\r\n")).into_bytes();
    for (contents, cause) in [
        (vec![], "the file is empty"),
        (b"\n \n".to_vec(), "the file has no rows"),
        (b"a,b,label\n".to_vec(), "no rows of data"),
        (b"a,label\n1,0\n2,0\n3,1\n4,1".to_vec(), "4 rows of data, but at least 5"),
        (
            b"a,b,c\n1.5,".to_vec(),
            "line 2 has 2 columns, but line 1 has 3 (is the file truncated?)",
        ),
        (ending("Total\r\n1,2,0"), "line 43 has 1 column, but line 1 has 3 (if it is no row"),
        (ending("1,5,2,1"), "line 43 has 4 columns, but line 1 has 3 (a cell with a comma"),
        (ending("1.5,12o,1"), "line 43, column 2 (\"b\"): \"12o\" is not a number"),
        (format!("1.5,x,1\n{}", rows()).into(), "line 1, column 2: \"x\" is not a number"),
        (ending("\"1,5\",2,1"), "\"1,5\" has another decimal mark"),
        (ending("1.5,1e39,1"), "\"1e39\" is too large"),
        (ending("\"\x1b[2J\n!\",2,1"), "\"\\u{1b}[2J\\n!\" is not"),
        (ending("1,2,\"1\n1,2,0\n"), "line 43 has a quote that is never closed"),
        (ending("1,2,one"), "line 43, column 3 (\"c\"): the label \"one\" is not a number"),
        ([&ending("1,2,é\n1,2,")[..], b"\xe9"].concat(), "line 44 is not UTF-8"),
        ("1,1\n".repeat(9).into(), "the same label"),
        (zipped[..zipped.len() - 12].to_vec(), "truncated"),
        (vec![0, 0, 8, 1, 0, 0, 0, 1, 7], "it is not text"),
        (utf16(&rows(), u16::to_le_bytes), "UTF-16 with no byte-order mark"),
        (b"PK\x03\x04\x14\0".to_vec(), "a workbook"),
    ] {
        folder.write("bad.csv", contents);
        folder.refuses("--data bad.csv", cause);
    }
}

#[test]
fn a_table_past_a_limit_is_refused() {
    let folder = Folder::new();
    let unique = |rows| String::from_iter((0..rows).map(|row| format!("name{row},{}\n", row % 2)));
    for (contents, flags, cause) in [
        (gzip("1,2,0\n1,3,1\n".repeat(1 << 16).as_bytes()).repeat(1000), "", "100 times its size"),
        (vec![b'1'; 17 << 20], "", "longer than the limit of 16 MiB"),
        ("1,".repeat(1_000_000).into(), "", "limit of 65,536 columns"),
        (
            unique(5000).into(),
            "",
            "column 1 has more than the limit of 1,000 categories; leave it out with --ignore 1",
        ),
        (
            format!("who,y\n{}", unique(30)).into(),
            "",
            "30 different texts in 30 rows, like names or dates rather than categories; leave it out with --ignore who",
        ),
        (unique(5000).into(), "--label 1", "limit of 4,096 classes"),
    ] {
        folder.write("bad.csv", contents);
        folder.refuses(&format!("--data bad.csv {flags}"), cause);
    }
}

#[test]
fn the_digits_and_a_copy_of_them_give_the_reference_weights() {
    let folder = Folder::new();
    folder
        .write("copy", include_str!("../data/digits.csv").replace(',', ";").replace('\n', "\r\n"));
    for data in ["", "--data copy"] {
        let flags =
            "--model mlp:32 --optimizer sgd --lr 0.1 --batch 32 --replicas 2 --epochs 10 --seed 1";
        assert_eq!(
            folder.train(&format!("{flags} {data}"))["weights_sha256"],
            "0abfa512051b3aa6da9de1f631b569d0551d00ae19772862f46f8345bab2f668"
        );
    }
}
