//! Each kind of operator: its gradient, and that no change to its numbers can cause a panic.

use super::*;

/// Each reads `h`, which is `[1, 4, 6, 6]` and depends on a weight, or `s`, which is `[4, 1, 36]`.
const CASES: &[&str] = &[
    "k 6 2 3 2; b 6; y = Conv h k b group=2 strides=2,1 pads=1,0,2,1 dilations=1,2",
    "k 4 1 3 3; y = Conv h k group=4 auto_pad=SAME_LOWER",
    "t = Transpose s perm=1,0,2; j 3 4 5; y = Conv t j strides=3, dilations=2,",
    "k 4 3 3 2; b 6; y = ConvTranspose h k b group=2 strides=2,2 pads=1,0,0,1 output_padding=1,0",
    "k 4 2 2 2; y = ConvTranspose h k strides=2,2",
    "y = MaxPool h kernel_shape=3,3 strides=2,2 pads=1,1,1,1 ceil_mode=1",
    "y = MaxPool h kernel_shape=2,2 dilations=2,3",
    "y = AveragePool h kernel_shape=3,2 strides=2,2 pads=1,1,1,0",
    "y = LpPool h kernel_shape=2,2 p=3",
    "y = GlobalMaxPool h",
    "y = LRN h size=3 alpha=0.5",
    "g 4; b 4; m 4; v+ 4; y = BatchNormalization h g b m v+",
    "g 6 6; b 6 6; y = LayerNormalization h g b axis=2",
    "g 6; y = RMSNormalization h g",
    "g 4; b 4; y = GroupNormalization h g b num_groups=2",
    "g 4; b 4; y = InstanceNormalization h g b",
    "y = LpNormalization h axis=1",
    "t = Transpose h perm=0,1,3,2; y = MatMul h t",
    "m 4 6 2; y = MatMul h m",
    "m 5 6; y = MatMul m h",
    "f = Flatten h; m 3 144; b 3; y = Gemm f m b transB=1 alpha=0.5 beta=2.0",
    "m 6 4 2; y = Einsum h m equation=bchw,wco->boh",
    "y = Softmax h axis=1",
    "y = LogSoftmax h axis=2",
    "a i 1 3; y = ReduceLogSumExp h a",
    "a i 2; y = ReduceProd h a keepdims=0",
    "a i -1; y = ReduceL2 h a",
    "a i 1; y = ReduceMin h a",
    "a i0 3; y = CumSum h a reverse=1 exclusive=1",
    "a = Gelu h; b = HardSwish a; c = Mish b; d = Erf c; y = Elu d",
    "a = Selu h; b = Softsign a; c = Sin b; d = Asin c; y = Celu d alpha=2.0",
    "a 4 1 1; b = PRelu h a; c = HardSigmoid b; p f0 1.5; y = Pow c p",
    "z f0 0; c = Greater h z; e = Exp h; y = Where c h e",
    "p i 0 0 2 -1 0 0 1 3; y = Pad h p mode=reflect",
    "p i 0 1 2 0 0 0 1 3; y = Pad h p",
    "z f 1 1 1.5 2; y = Resize h _ z mode=linear",
    "z f 1 1 0.5 2; y = Resize h _ z mode=cubic antialias=1",
    "z f 1 1 2 1.5; y = Resize h _ z",
    "a i 5; b i 0; c i 2; d i -2; y = Slice h a b c d",
    "a i 1 1 2 1; t = Tile h a; y = DepthToSpace t blocksize=2 mode=CRD",
    "a i 3 0 3; g = Gather h a axis=2; y = Concat g h axis=2",
    "a = ArgMax h axis=3; y = GatherElements h a axis=3",
    "a = ArgMax h axis=3; u = ReduceMean h axes=3,; y = ScatterElements h a u axis=3",
    "y = Trilu h upper=0",
    "y = Attention h h h is_causal=1",
    "c 1 6 3; d 1 6 3; y = RotaryEmbedding h c d interleaved=1",
    "w 2 12 36; r 2 12 3; b 2 24; p 2 9; y = LSTM s w r b _ _ _ p direction=bidirectional hidden_size=3",
    "w 1 9 36; r 1 9 3; b 1 18; n i 3; y = GRU s w r b n direction=reverse linear_before_reset=1",
    "w 1 9 36; r 1 9 3; y = GRU s w r",
    "w 1 3 36; r 1 3 3; y = RNN s w r",
];

fn case(text: &str) -> Onnx {
    let start = "in x N 4 6 6; weight 4 6 6; h = Mul x weight; to i 4 -1 36";
    model(&format!("{start}; turned = Transpose h perm=1,0,2,3; s = Reshape turned to; {text}"))
}

fn trained(onnx: &Onnx) -> Result<Imported> {
    // The first weight scales an input, as a constant would, so it is asked for by name.
    let only = vec!["weight".into(), "*".into()];
    onnx.import(&options(|it| (it.task, it.only) = (Some(Task::Regression), only)))
}

#[test]
fn gradients_are_the_slopes_of_the_loss() -> Result<()> {
    for text in CASES {
        let Imported { file, outputs, tensors, .. } = trained(&case(text)).expect(text);
        let (x, labels) = (noise("rows", 2 * 144), noise("labels", 2 * count(&outputs)));
        let step = |weights: &[f32]| run(file.model.training(), 2, &[weights, &x, &labels]);
        let (gradient, mut checked) = (step(&file.weights)?.remove(0), 0);
        let is_weight =
            |name: &str| tensors.iter().any(|it| it.name == name && it.role == crate::Role::Weight);
        for parameter in file.model.parameters().iter().filter(|it| is_weight(&it.name)) {
            // The slope along the gradient itself is its length.
            let own = &gradient[checked..][..parameter.range.len()];
            let length = own.iter().map(|it| it * it).sum::<f32>().sqrt();
            let (across, mut errors) = (noise("across", own.len()), Vec::new());
            let along = Vec::from_iter(own.iter().map(|it| it / length));
            for direction in
                [along, across.iter().map(|it| it / (own.len() as f32).sqrt()).collect()]
            {
                let loss = |by: f32| {
                    let mut moved = file.weights.clone();
                    moved[parameter.range.clone()]
                        .iter_mut()
                        .zip(&direction)
                        .for_each(|(w, d)| *w += by * d);
                    step(&moved).map(|outputs| outputs[1][0])
                };
                let expected: f32 = own.iter().zip(&direction).map(|(g, d)| g * d).sum();
                errors.push(((loss(0.004)? - loss(-0.004)?) / 0.008 - expected).abs() / length);
            }
            assert!(errors.iter().all(|&it| it < 0.03), "{text}: {} {errors:?}", parameter.name);
            checked += own.len();
        }
        assert_eq!(checked, gradient.len(), "{text}");
    }
    Ok(())
}

#[test]
fn a_row_gives_the_same_in_a_batch_as_in_a_whole_run() -> Result<()> {
    for text in CASES.iter().filter(|it| !it.contains("n i 3")) {
        let (onnx, rows) = (case(text), noise("rows", 3 * 144));
        let together = predict(&onnx, &rows).expect(text);
        for (row, found) in rows.chunks(144).zip(together.chunks(together.len() / 3)) {
            let alone =
                onnx.run(&[crate::Array::new(Element::F32, vec![1, 4, 6, 6], row.into())])?;
            assert_eq!(found, alone[0].values, "{text}");
        }
    }
    Ok(())
}

#[test]
fn a_model_with_any_number_changed_is_refused_or_imported_without_a_panic() {
    const EDGES: [i64; 12] = [0, 1, -1, 2, 3, 5, -4, 7, 1 << 24, (1 << 31) - 1, i64::MAX, i64::MIN];
    let rounds = std::env::var("TALLYGRAD_ROUNDS").map_or(1500, |it| it.parse().unwrap());
    let mut imported = 0;
    for (seed, text) in (0..rounds).zip(CASES.iter().cycle()) {
        let (mut onnx, mut random) = (case(text), fastrand::Rng::with_seed(seed));
        for _ in 0..random.usize(1..3) {
            let (graph, edge) = (&mut onnx.graph, EDGES[random.usize(..EDGES.len())]);
            let (nodes, tensors) = (graph.node.len(), graph.initializer.len());
            let (other, tensor) =
                (graph.node[random.usize(..nodes)].clone(), random.usize(..tensors));
            let (node, tensor) =
                (&mut graph.node[random.usize(3..nodes)], &mut graph.initializer[tensor]);
            let attributes =
                node.attribute.iter_mut().flat_map(|it| it.ints.iter_mut().chain(&mut it.i));
            let (mut values, mut dims) = (tensor.values(), tensor.shape().unwrap());
            let (input, at) = (random.usize(..node.input.len().max(1)), random.usize(..9));
            match random.u8(..7) {
                0 | 1 => {
                    random.choice(Vec::from_iter(attributes)).into_iter().for_each(|it| *it = edge)
                }
                2 => values.iter_mut().skip(at % 4).take(1).for_each(|it| *it = edge as f32),
                3 if at < dims.len() => dims[at] = random.usize(..4),
                3 => dims = Vec::from_iter((0..random.usize(..5)).map(|_| random.usize(..4))),
                4 => node.input.truncate(input),
                5 => node
                    .input
                    .splice(input..(input + 1).min(node.input.len()), [other.input(at % 3).into()])
                    .for_each(drop),
                _ => {
                    node.op_type =
                        case(CASES[random.usize(..CASES.len())]).graph.node.pop().unwrap().op_type
                }
            }
            values.resize(count(&dims), 1.0);
            *tensor = Tensor::new(&tensor.name, tensor.element(), &dims, &values);
        }
        let outcome =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| trained(&onnx).is_ok()));
        imported += u64::from(outcome.unwrap_or_else(|_| panic!("seed {seed}: {text}")));
    }
    assert!((rounds / 10..rounds * 9 / 10).contains(&imported), "{imported}");
}
