//! Rows as they arrive.

use std::io::{self, Cursor, Read};

use tallygrad_data::{
    Arrays,
    npy::{Dtype, Growing},
    open_pipe,
};

use super::*;

/// Gives so many bytes at a time.
struct Drip(Cursor<Vec<u8>>, u64);

impl Read for Drip {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.by_ref().take(self.1).read(buffer)
    }
}

#[test]
fn a_stream_gives_the_rows_and_notices_of_the_whole_file_however_it_arrives() {
    let data = split(&table(1, |row, _| ["größe", "\"a,\nb\""][row % 2].into()));
    let body = table(1, |row, _| ["größe", "\"a,\nb\"", "new", ""][row % 4].into());
    let options = options(|it| it.scaling = Some(data.train.scaling().clone()));
    for text in [
        format!("# log\n{}# end\n,,\n500,,run\n21", body.replacen('\n', "\nC,,\n", 1)),
        body.replace("\n1", "\r\n1").replace("\n2", "\r2"),
        format!("\u{feff}temp;hum\n20;größe\n{}", "20,5;größe\n".repeat(9)),
    ] {
        let whole = csv(&text).read(&data.schema, Purpose::Prediction, &options).unwrap();
        for len in [1, 7, 1 << 16] {
            let (pipe, mut features) = (Drip(Cursor::new(text.clone().into()), len), Vec::new());
            let notices = open_pipe("t", pipe).unwrap().stream(
                &data.schema,
                Purpose::Prediction,
                &options,
                &mut |batch| {
                    features.extend(gathered(&batch.examples).0);
                    Ok(())
                },
            );
            let sorted = |notices| std::collections::BTreeSet::<String>::from_iter(notices);
            assert_eq!(sorted(notices.unwrap()), sorted(whole.notices.clone()), "{len}");
            assert_eq!(features, gathered(&whole.examples).0, "{len}");
        }
    }
}

#[test]
fn a_table_with_no_end_comes_in_batches() {
    struct Endless;
    impl Read for Endless {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            "20,50\n".repeat(2000).as_bytes().read(buffer)
        }
    }
    let (data, mut rows) = (split(&rows()), 0);
    let source = open_pipe("t", Drip(Cursor::new(b"21,40\n".into()), 6).chain(Endless)).unwrap();
    let stopped =
        source.stream(&data.schema, Purpose::Prediction, &Options::default(), &mut |batch| {
            rows += batch.examples.rows();
            if rows < 10_000 {
                Ok(())
            } else {
                Err(tallygrad_core::Error::new(tallygrad_core::Code::Cancelled, "enough"))
            }
        });
    assert!(stopped.is_err() && (10_000..15_000).contains(&rows), "{stopped:?}");
}

#[test]
fn an_array_can_grow() {
    let mut array = Growing::new(Cursor::new(Vec::new()), Dtype::F32, &[2]).unwrap();
    (0..3).for_each(|row| array.write(&[row as f32, 0.5]).unwrap());
    let file = array.finish().unwrap().into_inner();
    let read = Arrays::from_reader("a", &file[..]).unwrap().whole(&["x"]).unwrap().remove(0);
    assert_eq!((read.shape, read.values), (vec![3, 2], vec![0.0, 0.5, 1.0, 0.5, 2.0, 0.5]));
}
