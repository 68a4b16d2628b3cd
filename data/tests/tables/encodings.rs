//! Tables in the encodings that spreadsheets save, with few letters to tell them by.

use encoding_rs::WINDOWS_1252;
use tallygrad_data::{Csv, Options, Source};

#[rustfmt::skip]
const WORDS: [&str; 43] = [
    "größe", "Zürich", "Öl", "ß", "é", "été", "Crème brûlée", "À", "garçon", "cœur", "naïve",
    "año", "¿Sí?", "Nº", "São João", "AÇÃO", "città", "Ærø", "Å", "Växjö", "hyvää päivää", "Škoda",
    "Þórður", "£", "£ per kg", "€", "Preis (€)", "¥", "°C", "µg/m³", "m²", "½", "±", "‰", "×", "©",
    "it’s", "“so”", "a – b", "a\u{a0}b", "ºC ºF", "prix\u{a0}€", "de 1\u{a0}200\u{a0}€",
];

/// The first column's name and the classes of a file.
fn read(bytes: &[u8]) -> (String, Vec<String>) {
    let split =
        Csv::from_reader("file", bytes).and_then(|csv| csv.split(None, &Options::default()));
    let schema = split.unwrap().schema;
    (schema.columns[0].name.clone().unwrap(), schema.classes().to_vec())
}

fn encodings(text: &str) -> [Vec<u8>; 5] {
    let marked = format!("\u{feff}{text}");
    [
        text.into(),
        WINDOWS_1252.encode(text).0.into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked.into(),
    ]
}

#[test]
fn one_word_is_enough_wherever_it_is() {
    let rows = "7;A\r\n2;A\r\n9;A\r\n4;A\r\n";
    for word in WORDS {
        for bytes in encodings(&format!("{word};y\r\n{rows}5;B\r\n")) {
            assert_eq!(read(&bytes).0, word);
        }
        for bytes in encodings(&format!("x;y\r\n{rows}5;{word}")) {
            assert_eq!(read(&bytes).1, ["A", word]);
        }
    }
}

#[test]
fn a_file_that_is_cut_within_a_letter_is_refused() {
    let [_, _, little_endian, big_endian, marked] = encodings("x,y\n1,é");
    for bytes in [little_endian, big_endian, marked] {
        let error = Csv::from_reader("file", &bytes[..bytes.len() - 1]).unwrap_err();
        assert!(error.to_string().starts_with("file: line 2 is not UTF-"), "{error}");
    }
}

#[test]
fn another_code_page_gives_the_same_names_in_any_order_of_rows() {
    for rows in ["1;да\n2;Москва\n3;да\n4;Москва\n5;да", "2;Москва\n1;да\n3;да\n4;Москва\n5;да"]
    {
        let text = format!("x;y\n{rows}");
        assert_eq!(read(&encoding_rs::WINDOWS_1251.encode(&text).0).1, ["Ìîñêâà", "äà"]);
    }
}
