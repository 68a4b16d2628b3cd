//! What is read, and what is refused.

use std::fs;

use super::*;
use crate::proto::Entry;

const DENSE: &str = "in x N 2; w 2 2; y = MatMul x w";

#[test]
fn all_that_is_unsupported_is_in_one_message() {
    let onnx = model(
        "in x N 2 4 4; first = Det x; second = Det first; third = Relu second slope=2
         fourth = Pad third mode=mirror; k 2 2 1 1 1; fifth = Conv x k; sixth = Elu x alpha=2; y = Sum fourth fifth sixth",
    );
    let parts = [
        r#"Det: the operator is not supported (at "first", "second")"#,
        r#"Relu: its attribute slope is not supported (at "third")"#,
        "its mode is mirror",
        r#"3 dimensions is not supported (at "fifth")"#,
        "alpha has the wrong type",
    ];
    assert_refused(onnx.import(&Options::default()), &parts);
    assert_refused(onnx.predictor(&Options::default()), &parts);
    assert_refused(onnx.import(&options(|it| it.head = Some(2))), &parts);
}

#[test]
fn an_input_that_is_not_read_is_refused() {
    assert_refused(predict(&model("in x N 2; w 2; y = Relu x w"), &[]), &["its input \"w\""]);
}

#[test]
fn limits_are_refused_before_the_work() {
    let huge = "in x N 2; a i0 0; b i0 1000000000; c i0 1; r = Range a b c; y = Reshape x r";
    assert_refused(predict(&model(huge), &[]), &["must be known"]);
    let long = "in x N 1000000 1; t = Transpose x perm=1,0,2; w 1 1 1; y = RNN t w w";
    assert_refused(predict(&model(long), &[]), &["limit"]);

    let mut endless = model("in x N 2; y = Loop _ _ x");
    let mut body = subgraph("body", "in turn; in on; in last; next = Identity last");
    let graph = body.g.as_mut().unwrap();
    graph.output.insert(0, graph.input[1].clone());
    endless.graph.node[0].attribute.push(body);
    assert_refused(predict(&endless, &[]), &["limit"]);

    let mut nested = model("in x N 2; y = If x");
    for _ in 0..40 {
        let mut branch = subgraph("then_branch", "y = If x");
        branch.g.as_mut().unwrap().node = std::mem::take(&mut nested.graph.node);
        nested.graph.node.push(Node::new("If", &["x"], "y", vec![branch]));
    }
    assert_refused(
        Onnx::decode(nested.encode().unwrap(), &mut |_| unreachable!()),
        &["recursion limit"],
    );
}

#[test]
fn other_files_are_named_for_what_they_are() {
    let decode = |bytes: &[u8]| Onnx::decode(bytes.into(), &mut |_| unreachable!());
    let bytes = model(DENSE).encode().unwrap();
    assert!(Onnx::recognises(&bytes) && !Onnx::recognises(b"\x08\x01\0\0\0\0\0\0{"));
    assert_refused(decode(&bytes[..bytes.len() / 2]), &["truncated"]);
    assert_refused(decode(b""), &["not an ONNX model"]);
    assert_refused(decode(b"version https://git-lfs.github.com/spec/v1"), &["git lfs pull"]);
    let mut old = model(DENSE);
    old.header.opset_import[0].version = 6;
    assert_refused(predict(&old, &[]), &["opset 6"]);
}

#[test]
fn external_data_comes_from_the_models_folder_alone() -> Result<()> {
    let root = tempfile::tempdir().unwrap();
    let (folder, inside) = (root.path().join("model"), model(DENSE));
    let data = [&[0; 3], &inside.graph.initializer[0].raw_data.as_ref().unwrap()[..]].concat();
    fs::create_dir(&folder).unwrap();
    let outside = root.path().join("outside.bin");
    [folder.join("data.bin"), outside.clone()]
        .iter()
        .for_each(|path| fs::write(path, &data).unwrap());
    let open = |location: &str, length: &str| {
        let mut onnx = inside.clone();
        let tensor = &mut onnx.graph.initializer[0];
        let entries = [("location", location), ("offset", "3"), ("length", length)];
        tensor.external_data =
            entries.map(|(key, value)| Entry { key: key.into(), value: value.into() }).into();
        (tensor.raw_data, tensor.data_location) = (None, 1);
        fs::write(folder.join("model.onnx"), onnx.encode()?).unwrap();
        Onnx::open(&folder.join("model.onnx"))
    };
    assert_eq!(open("data.bin", "16")?.encode()?, inside.encode()?);
    assert_refused(open("data.bin", "17"), &["has 19 bytes"]);
    assert_refused(open("absent.bin", "16"), &["\"absent.bin\" of w"]);
    assert_refused(open("../outside.bin", "16"), &["within the model's folder"]);
    assert_refused(open(outside.to_str().unwrap(), "16"), &["within the model's folder"]);
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&outside, folder.join("link.bin")).unwrap();
        assert_refused(open("link.bin", "16"), &["link out of"]);
    }
    Ok(())
}

#[test]
fn a_file_is_written_in_pieces_as_protobuf_writes_it_whole() -> Result<()> {
    let mut onnx = Onnx::export(&regression(&model(DENSE))?.file)?;
    (onnx.header.producer_name, onnx.graph.name) = ("a tool".into(), "a graph".into());
    onnx.graph.initializer[0].doc_string = "a matrix".into();
    let whole = Model { graph: Some(onnx.graph.clone()), ..onnx.header.clone() };
    assert_eq!(onnx.encode()?, prost::Message::encode_to_vec(&whole));
    Ok(())
}

#[test]
fn the_record_keeps_the_users_metadata_and_refuses_any_flipped_bit() -> Result<()> {
    let mut file = model(DENSE).import(&Options::default())?.file;
    file.classes = vec!["cat".into(), "dög".into()];
    file.metadata.insert("words".into(), "a\nb".into());
    let bytes = Onnx::export(&file)?.encode()?;
    let open = |bytes: Vec<u8>| Onnx::decode(bytes, &mut |_| unreachable!());
    for head in [None, Some(3)] {
        let again = open(bytes.clone())?.import(&options(|it| it.head = head))?.file;
        assert_eq!(Onnx::export(&again)?.about().metadata, file.metadata);
    }

    let about = format!("{:?}", open(bytes.clone())?.about());
    let key = bytes.windows(9).rposition(|it| it == b"tallygrad").unwrap();
    let text = bytes.windows(2).position(|it| it == b"{\"").unwrap();
    for at in (key..key + 9).chain(text..bytes.len()) {
        for bit in 0..8 {
            let mut flipped = bytes.clone();
            flipped[at] ^= 1 << bit;
            assert!(open(flipped).ok().is_none_or(|it| format!("{:?}", it.about()) == about));
        }
    }
    Ok(())
}
