//! The readers of data. What can be trained on can be predicted for, by the schema that the model
//! file would hold.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use flate2::{Compression, write::GzEncoder};
use tallygrad::train::{Dataset, Scaling};
use tallygrad_data::{Options, Purpose, Schema, Split, Task};
use tempfile::TempDir;

use crate::accepted;

thread_local! {
    static FOLDER: TempDir = TempDir::new().expect("there is a folder for temporary files");
}

pub fn scratch(name: &str, bytes: &[u8]) -> PathBuf {
    let path = FOLDER.with(|folder| folder.path().join(name));
    let parent = path.parent().expect("it is in the folder");
    fs::create_dir_all(parent)
        .and_then(|()| fs::write(&path, bytes))
        .expect("the folder can be written");
    path
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("a vector can be written")
}

pub fn split(path: &Path, options: &Options) -> Option<Split> {
    let data = accepted(tallygrad_data::open(path).and_then(|it| it.split(None, options)))?;
    assert!(data.train.rows() > 0 && data.train.width() == data.schema.width());
    if let Scaling::PerFeature { shifts, divisors } = data.train.scaling() {
        assert!(shifts.iter().all(|x| x.is_finite()) && divisors.iter().all(|x| x.is_normal()));
    }
    Some(data)
}

/// Reads a file again, as `predict` and `--test` would, and gives the rows that each finds.
pub fn read_again(path: &Path, data: &Split, options: &Options) -> [tallygrad::Result<usize>; 2] {
    let schema = Schema::from_json(&data.schema.to_json()).expect("a schema can be read back");
    [Purpose::Prediction, Purpose::Training].map(|purpose| {
        Ok(tallygrad_data::open(path)?.read(&schema, purpose, options)?.examples.rows())
    })
}

/// An input is a letter that chooses the options, and then the file.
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
    files.push(format!("\u{feff}{table}").encode_utf16().flat_map(u16::to_le_bytes).collect());
    files.extend([table.chars().map(|c| c as u8).collect(), gzip(table.as_bytes())]);
    let times = [
        "2024-03-1# 14:05:00+01:00",
        "1#/3/24 2:05 PM",
        "Sun Mar 1# 14:05:00 CET 2024",
        "1# March 2024",
        "14:0#:07.5",
    ];
    let dated = times.map(|time| {
        let row = |row: u8| format!("{};{row};{}\n", time.replace('#', &row.to_string()), row % 2);
        format!("Jtime;x;label\n{}", String::from_iter((0..10).map(row))).into_bytes()
    });
    let labelled = b"Mx,a,b\n1,0,1\n2,1,1\n3,0,0\n4,1,0\n5,0,1\n6,1,0\n".into();
    let plain = files.into_iter().map(|file| [b"@", &file[..]].concat());
    plain.chain(dated).chain([labelled]).collect()
}

pub fn csv(bytes: &[u8]) -> bool {
    let Some((choice, bytes)) = bytes.split_first() else { return false };
    let (path, mut options) = (scratch("table", bytes), Options::default());
    match choice % 16 {
        1 | 2 => options.header = Some(choice % 2 == 1),
        3 => options.skip = Some(1),
        4 => options.delimiter = Some(b' '),
        5 => options.label = Some("1".into()),
        6 => options.ignore.push("2".into()),
        7 => options.categorical.push("1".into()),
        8 => options.task = Some(Task::Classification),
        9 => options.task = Some(Task::Regression),
        10 => options.time.push("1".into()),
        11 => options.group.push("1".into()),
        12 => options.missing.push("-2e1".into()),
        13 => options.label = Some("a,b".into()),
        _ => {}
    }
    let Some(data) = split(&path, &options) else { return false };
    let rows = data.train.rows() + data.test.rows();
    let [unlabelled, labelled] = read_again(&path, &data, &options);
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
    let options = Options::default();
    let Some(data) = split(&folder, &options) else { return false };
    let again = read_again(&folder, &data, &options).map(|rows| rows.expect("it is read again"));
    assert_eq!(again, [data.test.rows(), data.train.rows()]);
    true
}
