//! Products of matrices.

use tallygrad_core::Result;

use super::{Operator, one, reduce::places};
use crate::{
    array::count,
    lower::{Call, Tensor},
    message::ensure,
};

pub const OPERATORS: &[Operator] = &[
    one("MatMul", "", |c| c.x()?.matmul(c.input(1)?)),
    one("Gemm", "alpha:f beta:f transA=0|1 transB=0|1", gemm),
    one("Einsum", "equation:s", einsum),
];

fn gemm<'g>(c: &Call<'_, 'g>) -> Result<Tensor<'g>> {
    let matrix = |index, turned| {
        let x = c.input(index)?;
        x.sizes::<2>().and_then(|_| if c.flag(turned) { x.transposed() } else { Ok(x.clone()) })
    };
    let scaled =
        |x: Tensor<'g>, by| if c.float(by, 1.0) == 1.0 { Ok(x) } else { x.mul(c.float(by, 1.0)) };
    let product = scaled(matrix(0, "transA")?.matmul(&matrix(1, "transB")?)?, "alpha")?;
    c.optional(2).map_or(Ok(product.clone()), |bias| product.add(scaled(bias.clone(), "beta")?))
}

/// A tensor with a letter for each axis. Those of `...` have digits, counted from its end.
struct Term<'g> {
    tensor: Tensor<'g>,
    letters: Vec<u8>,
}

fn einsum<'g>(c: &Call<'_, 'g>) -> Result<Tensor<'g>> {
    let equation = c.text("equation", "").replace(' ', "");
    let (left, right) = equation.split_once("->").map_or((&*equation, None), |(l, r)| (l, Some(r)));
    let inputs = c.all()?;
    let fits = left.split(',').count() == inputs.len() && equation.len() < 256;
    ensure!(fits, "its equation does not fit its {} inputs", inputs.len());
    let (mut terms, mut unnamed) = (Vec::new(), 0);
    for (text, tensor) in left.split(',').zip(inputs) {
        let rest = tensor.rank().saturating_sub(text.replace("...", "").len());
        let letters = spell(text, rest)?;
        ensure!(letters.len() == tensor.rank(), "\"{text}\" does not fit {:?}", tensor.dims);
        unnamed = unnamed.max(rest);
        terms.push(Term::diagonal(tensor, letters)?);
    }
    let once = (b'A'..=b'z').filter(|it| left.bytes().filter(|other| other == it).count() == 1);
    let implied = format!("...{}", String::from_iter(once.map(char::from)));
    let wanted = spell(right.unwrap_or(&implied), unnamed)?;

    let mut product = terms.remove(0);
    while !terms.is_empty() {
        let next = terms.remove(0);
        let later = terms.iter().flat_map(|term| &term.letters).chain(&wanted);
        product = product.contract(&next, &Vec::from_iter(later.copied()))?;
    }
    let is_given = wanted.iter().all(|letter| product.letters.contains(letter));
    ensure!(is_given, "its result has an axis that no input has");
    product.only(&wanted)
}

/// The letters of `text`, in which `...` stands for so many axes.
fn spell(text: &str, unnamed: usize) -> Result<Vec<u8>> {
    let digits = String::from_iter((0..unnamed as u8).rev().map(|at| char::from(b'0' + at)));
    let is_plain = text.replacen("...", "", 1).bytes().all(|it| it.is_ascii_alphabetic());
    ensure!(is_plain, "\"{text}\" is not a list of axes");
    Ok(text.replacen("...", &digits, 1).into_bytes())
}

impl<'g> Term<'g> {
    /// One whose letters all differ: of two axes with one letter, the diagonal is left.
    fn diagonal(mut tensor: Tensor<'g>, mut letters: Vec<u8>) -> Result<Self> {
        for second in (0..letters.len()).rev() {
            if let Some(first) = letters[..second].iter().position(|&it| it == letters[second]) {
                let is_on = places(&tensor, first)?.equal(places(&tensor, second)?)?;
                tensor = is_on.select(&tensor, 0.0)?.sum(&[second])?.replace_axis(second, &[])?;
                letters.remove(second);
            }
        }
        Ok(Self { tensor, letters })
    }

    fn axis(&self, letter: u8) -> Option<usize> {
        self.letters.iter().position(|&it| it == letter)
    }

    fn dims(&self, letters: &[u8]) -> Vec<usize> {
        letters.iter().filter_map(|&it| Some(self.tensor.dims[self.axis(it)?])).collect()
    }

    /// Just the axes of `letters`, in their order, and summed over the others.
    fn only(&self, letters: &[u8]) -> Result<Tensor<'g>> {
        let others = (0..self.letters.len()).filter(|&at| !letters.contains(&self.letters[at]));
        let others = Vec::from_iter(others);
        let axes = letters.iter().filter_map(|&it| self.axis(it)).chain(others.iter().copied());
        self.tensor.sum(&others)?.transpose(&Vec::from_iter(axes))?.reshape(&self.dims(letters))
    }

    /// The product with `other`, as one of stacked matrices. It keeps the axes needed `later`.
    fn contract(&self, other: &Self, later: &[u8]) -> Result<Self> {
        let group = |of: &Self, and: &Self, is_shared, is_kept| {
            let fits =
                |it: &u8| and.letters.contains(it) == is_shared && later.contains(it) == is_kept;
            Vec::from_iter(of.letters.iter().copied().filter(fits))
        };
        let (stack, inner) = (group(self, other, true, true), group(self, other, true, false));
        let (rows, columns) = (group(self, other, false, true), group(other, self, false, true));
        let matrices = |term: &Self, down: &[u8], across: &[u8]| {
            let size = [count(&term.dims(down)), count(&term.dims(across))];
            term.only(&[&stack, down, across].concat())?
                .reshape(&[&term.dims(&stack)[..], &size].concat())
        };
        let product = matrices(self, &rows, &inner)?.matmul(&matrices(other, &inner, &columns)?)?;
        let dims =
            [&product.dims[..stack.len()], &self.dims(&rows), &other.dims(&columns)].concat();
        Ok(Self { tensor: product.reshape(&dims)?, letters: [stack, rows, columns].concat() })
    }
}
