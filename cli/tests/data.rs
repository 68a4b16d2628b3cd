//! Users' data files, good and bad.

mod common;

use std::io::Write;

use common::Folder;
use flate2::{Compression, write::GzEncoder};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn rows() -> String {
    (0..40).map(|row| format!("{}.5,{},{}\n", row % 2 * 3, row % 7, row % 2)).collect()
}

#[test]
fn a_csv_file_gives_the_same_model_however_it_was_saved() {
    let folder = Folder::new();
    let hash = |contents: &[u8]| {
        folder.write("data", contents);
        folder.train("--data data --epochs 1")["weights_sha256"].clone()
    };
    let clean = format!("a,b,label\n{}", rows());
    let expected = hash(clean.as_bytes());
    for variant in [
        rows(),
        format!("\u{feff}{}", rows()),
        format!("0,1,2\n{}", rows()),
        format!("2019,2020,label\n{}", rows()),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\n\n,,\n"),
        clean.replace(',', " , "),
        clean.replace(",0\n", ",\"a, cat\"\n").replace(",1\n", ",dog\n"),
        clean.replace(",0\n", ",9.0\n").replace(",1\n", ",10\n"),
        clean.trim_end().to_owned(),
    ] {
        assert_eq!(hash(variant.as_bytes()), expected, "{variant}");
    }
    assert_eq!(hash(&gzip(clean.as_bytes())), expected);
}

#[test]
fn a_bad_csv_file_gives_one_line() {
    let folder = Folder::new();
    folder.refuses("--data missing.csv", "missing.csv: ");
    let zipped = gzip(rows().as_bytes());
    let ending = |last: &str| format!("{}{last}", rows()).into_bytes();
    for (contents, cause) in [
        (vec![], "the file is empty"),
        (b"\n \n".to_vec(), "the file has no rows"),
        (b"a,b,label\n".to_vec(), "0 rows of data"),
        (ending("1.5,"), "line 41 has 2 columns, but line 1 has 3 (is the file truncated?)"),
        (ending("1.5,2,"), "line 41: the label is missing"),
        (ending("1.5,,1"), "line 41, column 2 is empty"),
        (ending("1.5,NaN,1"), "line 41, column 2: \"NaN\" is not a finite number"),
        (ending("\"\x1b[2J\n!\",2,1"), "\"\\u{1b}[2J\\n!\" is not"),
        (ending("1,2,0.5"), "the label 0.5 is neither"),
        (ending("1,2,n/a"), "line 41: the label \"n/a\" is not a number"),
        ("1,1\n".repeat(9).into(), "the same label"),
        (zipped[..zipped.len() - 12].to_vec(), "truncated"),
        (vec![0, 0, 8, 1, 0, 0, 0, 1, 7], "not UTF-8 text"),
        (gzip(&vec![b'1'; 17 << 20]), "longer than the limit"),
        (
            (0..5000).map(|row| format!("1,{row}\n")).collect::<String>().into(),
            "more than 4096 different labels",
        ),
    ] {
        folder.write("bad.csv", contents);
        folder.refuses("--data bad.csv", cause);
    }
}

fn idx(dims: &[u32], element: impl Fn(u32) -> u8) -> Vec<u8> {
    let header = [0, 0, 8, dims.len() as u8]
        .into_iter()
        .chain(dims.iter().flat_map(|dim| dim.to_be_bytes()));
    header.chain((0..dims.iter().product()).map(element)).collect()
}

/// An image of 2 by 2 is bright in the pixel that its label names. The last test label is wrong.
fn idx_folder(suffix: &str, encode: fn(&[u8]) -> Vec<u8>) -> Folder {
    let folder = Folder::new();
    for (part, rows) in [("train", 60), ("t10k", 10)] {
        let images = idx(&[rows, 2, 2], |at| if at % 4 == at / 4 % 3 { 255 } else { 9 });
        let labels = idx(&[rows], |row| if (rows, row) == (10, 9) { 1 } else { row as u8 % 3 });
        folder.write(&format!("{part}-images-idx3-ubyte{suffix}"), encode(&images));
        folder.write(&format!("{part}-labels-idx1-ubyte{suffix}"), encode(&labels));
    }
    folder
}

#[test]
fn idx_files_are_read_gzipped_or_not_and_t10k_is_the_test_set() {
    let [plain, zipped] = [idx_folder("", <[u8]>::to_vec), idx_folder(".gz", gzip)]
        .map(|folder| folder.train("--data . --batch 10"));
    assert_eq!((&plain["test_accuracy"], &plain["steps"]), (&0.9.into(), &120.into()));
    assert_eq!(plain["weights_sha256"], zipped["weights_sha256"]);
}

#[test]
fn a_bad_idx_folder_gives_one_line() {
    Folder::new().refuses("--data .", "the folder has no train-images-idx3-ubyte");
    let whole = idx(&[10, 2, 2], |_| 0);
    for (contents, cause) in [
        (vec![], "t10k-images-idx3-ubyte: the file is empty"),
        (whole[..6].to_vec(), "truncated within its header"),
        (whole[..30].to_vec(), "it has 14 of 40 bytes"),
        (gzip(&whole)[..20].to_vec(), "truncated"),
        ([&whole[..], &[0]].concat(), "more than the 40 bytes"),
        (b"<html>".to_vec(), "not an IDX file"),
        ([&whole[..4], &[0xff; 12]].concat(), "limit of 2 GiB"),
        (idx(&[0, 2, 2], |_| 0), "holds no data"),
        (idx(&[9, 2, 2], |_| 0), "has 9 images"),
        (idx(&[10, 4, 1], |_| 0), "the images are [4, 1]"),
    ] {
        let folder = idx_folder("", <[u8]>::to_vec);
        folder.write("t10k-images-idx3-ubyte", contents);
        folder.refuses("--data .", cause);
    }
}

#[test]
fn a_row_of_numbers_is_not_taken_for_a_header_silently() {
    let folder = Folder::new();
    folder.write("data", format!("1,2,rare\n{}", rows()));
    let log = String::from_utf8(folder.run("train --data data --epochs 1").stderr).unwrap();
    assert!(
        log.starts_with(
            "data: line 1 is read as a header, since \"rare\" is no other row's label\n"
        )
    );
}
