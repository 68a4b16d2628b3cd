//! The command line's readers of data. What can be trained on can be predicted for, by the schema
//! that the model file would hold.

use std::{fs, io::Write, path::PathBuf};

use flate2::{Compression, write::GzEncoder};
use tallygrad::train::{Dataset, Scaling};
use tempfile::TempDir;

use crate::data::{self, Data, DataFlags, Known, ReadFlags, Schema, Task};

thread_local! {
    static FOLDER: TempDir = TempDir::new().expect("there is a folder for temporary files");
}

pub fn scratch(name: &str, bytes: &[u8]) -> PathBuf {
    let path = FOLDER.with(|folder| folder.path().join(name));
    fs::write(&path, bytes).expect("the folder can be written");
    path
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("a vector can be written")
}

fn flags(path: PathBuf, read: ReadFlags) -> DataFlags {
    DataFlags { data: Some(path), test: None, task: None, categorical: Vec::new(), read }
}

pub fn table(bytes: &[u8], read: ReadFlags) -> Option<(Data, DataFlags)> {
    load(flags(scratch("table", bytes), read))
}

fn load(flags: DataFlags) -> Option<(Data, DataFlags)> {
    let data = data::load(&flags, Known::default()).ok()?;
    assert!(data.train.rows() > 0 && data.train.width() == data.schema.width());
    if let Scaling::PerFeature { shifts, divisors } = data.train.scaling() {
        assert!(shifts.iter().all(|x| x.is_finite()) && divisors.iter().all(|x| x.is_normal()));
    }
    Some((data, flags))
}

/// Reads a file again, as `predict` and `--test` would, and gives the rows that each finds.
fn read_again(Data { schema, train, .. }: &Data, flags: &DataFlags) -> [anyhow::Result<usize>; 2] {
    let schema = Schema::from_json(&schema.to_json()).expect("a schema can be read back");
    let (path, scaling) = (flags.data.as_deref().expect("it has a path"), train.scaling());
    let unlabelled = data::load_unlabelled(path, &flags.read, &[], (&schema, scaling));
    let labelled = data::load_as(Some(path), &flags.read, &schema, scaling);
    [unlabelled.map(|rows| rows.examples.rows()), labelled.map(|rows| rows.rows())]
}

/// An input is a letter that chooses the flags, and then the file.
pub fn csv_seeds() -> Vec<Vec<u8>> {
    let table = "id,größe,town,label\n1,1.5,Bern,a\n2,-2e1,\"Os,lo\",b\n3,NA,Bern,a\n4,$4,bern,b\n5,5%,Bern,a\n6,(6),Bern,b\n";
    let european =
        "Titel\r\n\r\nx;y;z\r\n1,5;1.234,5;0,5\r\n2;2 000;7\r\n3;;1\r\n4;5;2,5\r\n5;6;3\r\n";
    let texts = [
        table,
        european,
        "sep=|\n0|1|0\n1|2|1\n2|3|0\n3|5|1\n4|8|0\n",
        "a\tb\nr\t1\t0\ns\t2\t1\nt\t3\t0\nu\t4\t1\nv\t5\t0",
    ];
    let mut files = Vec::from(texts.map(|text| text.as_bytes().to_vec()));
    files.push(table.encode_utf16().flat_map(u16::to_le_bytes).collect());
    files.extend([table.chars().map(|c| c as u8).collect(), gzip(table.as_bytes())]);
    files.into_iter().map(|file| [b"@", &file[..]].concat()).collect()
}

pub fn csv(bytes: &[u8]) -> bool {
    let Some((choice, bytes)) = bytes.split_first() else { return false };
    let mut flags = flags(scratch("table", bytes), ReadFlags::default());
    match choice % 16 {
        1 | 2 => flags.read.header = Some(choice % 2 == 1),
        3 => flags.read.skip = Some(1),
        4 => flags.read.delimiter = Some(b' '),
        5 => flags.read.label = Some("1".into()),
        6 => flags.read.ignore.push("2".into()),
        7 => flags.categorical.push("1".into()),
        8 => flags.task = Some(Task::Classification),
        9 => flags.task = Some(Task::Regression),
        _ => {}
    }
    let Some((data, flags)) = load(flags) else { return false };
    let (rows, [unlabelled, labelled]) =
        (data.train.rows() + data.test.rows(), read_again(&data, &flags));
    assert_eq!(labelled.expect("it can be tested on"), rows);
    // Rows with no label were left out, and may have anything in them.
    assert!(unlabelled.is_err() || unlabelled.is_ok_and(|all| all >= rows));
    true
}

/// An input is the four files, with this between them.
const BETWEEN: u8 = b'/';

pub fn idx_seeds() -> Vec<Vec<u8>> {
    let images = [&[0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 2, 0, 0, 0, 3][..], &[7; 12]].concat();
    let labels = vec![0, 0, 8, 1, 0, 0, 0, 2, 0, 1];
    let seed = |first| [first, labels.clone(), images.clone(), labels.clone()].join(&BETWEEN);
    vec![seed(images.clone()), seed([gzip(&images[..9]), gzip(&images[9..])].concat())]
}

pub fn idx(bytes: &[u8]) -> bool {
    let (mut files, mut folder) = (bytes.splitn(4, |&byte| byte == BETWEEN), PathBuf::new());
    for name in ["train-images-idx3", "train-labels-idx1", "t10k-images-idx3", "t10k-labels-idx1"] {
        folder = scratch(&format!("{name}-ubyte"), files.next().unwrap_or_default());
    }
    folder.pop();
    let Some((data, flags)) = load(flags(folder, ReadFlags::default())) else { return false };
    let again = read_again(&data, &flags).map(|rows| rows.expect("it can be read again"));
    assert_eq!(again, [data.test.rows(), data.train.rows()]);
    true
}
