//! Folders of IDX files, good and bad.

mod common;

use common::{Folder, gzip};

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
        .map(|folder| folder.train("--data . --batch 10 --epochs 20"));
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
fn predict_reads_the_test_images() {
    let folder = idx_folder("", <[u8]>::to_vec);
    folder.train("--data . --batch 10 --out model");
    let rows = folder.predict("--model model --data .");
    assert_eq!(String::from_iter(rows[1..].iter().map(|row| &*row[0])), "0120120120");
}

#[test]
fn a_folder_that_is_read_for_a_known_model_needs_only_its_training_files() {
    let (whole, part) = (idx_folder("", <[u8]>::to_vec), Folder::new());
    for name in ["train-images-idx3-ubyte", "train-labels-idx1-ubyte"] {
        part.write(name, whole.read(name));
    }
    let flags = format!("--data . --batch 10 --epochs 20 --test {}", part.0.path().display());
    assert_eq!(whole.train(&flags)["test_accuracy"], 1.0);
}
