//! Small changes that leave most of an input valid.

/// `bytes` with one to three changes, which the seed chooses.
pub fn mutate(bytes: &[u8], seed: u64) -> Vec<u8> {
    let (mut bytes, mut random) = (bytes.to_vec(), fastrand::Rng::with_seed(seed));
    let is_text = !bytes.iter().take(64).any(|&byte| byte < b'\t');
    for _ in 0..random.usize(1..4) {
        if bytes.len() < 4 {
            bytes.extend(random.u32(..).to_le_bytes());
        } else if random.u8(..8) < if is_text { 8 } else { 1 } {
            splice(&mut bytes, &mut random);
        } else {
            change_word(bytes.as_chunks_mut().0, &mut random);
        }
    }
    bytes
}

fn splice(bytes: &mut Vec<u8>, random: &mut fastrand::Rng) {
    const PIECES: &str =
        ", ; \t \n \r \" ' . - % 0 1 9 1e39 3e38 4294967296 NA null é ß ５ \u{feff} sep=";
    let [at, from] = [(); 2].map(|()| random.usize(..bytes.len()));
    let piece = match random.u8(..4) {
        0 => Vec::new(),
        1 => vec![random.u8(..)],
        2 => bytes[from..].iter().copied().take(random.usize(..32)).collect(),
        _ => random.choice(Vec::from_iter(PIECES.split(' '))).unwrap_or_default().into(),
    };
    bytes.splice(at..bytes.len().min(at + random.usize(..3)), piece);
}

fn change_word(words: &mut [[u8; 4]], random: &mut fastrand::Rng) {
    let [at, other] = [(); 2].map(|()| random.usize(..words.len()));
    let [old, other] = [at, other].map(|at| u32::from_le_bytes(words[at]));
    let near = [other, old.wrapping_add(1), old.wrapping_sub(1), old ^ 1 << random.u8(..32)];
    let edges = [0, 1, random.u32(..48), 4096, f32::MAX.to_bits(), i32::MAX as u32, u32::MAX];
    let new = random.choice([&near[..], &edges].concat()).unwrap_or(0);
    words[at] = new.to_le_bytes();
    // Changing a dimension in every tensor of a program that has it keeps the shapes in agreement.
    if old > 1 && random.u8(..4) == 0 {
        let dims = words.chunks_mut(13).skip(1).flat_map(|record| record.iter_mut().skip(5));
        dims.filter(|word| **word == old.to_le_bytes()).for_each(|word| *word = new.to_le_bytes());
    }
}
