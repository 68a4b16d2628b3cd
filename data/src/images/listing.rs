//! Which files of a folder are images, and which part and class each is in.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use tallygrad_core::{Error, Result};
use unicode_normalization::UnicodeNormalization;
use walkdir::WalkDir;

use crate::{
    message::{bail, counted, ensure, invalid, listed, quote},
    part::Part,
    source::Purpose,
};

const EXTENSIONS: [&str; 7] = ["png", "jpg", "jpeg", "jfif", "bmp", "webp", "gif"];
const MOST_ENTRIES: usize = 1 << 21;

/// Paths from the top of the folder, in sorted order.
#[derive(Default)]
pub struct Listing {
    pub images: Vec<PathBuf>,
    folders: Vec<PathBuf>,
    /// What is hidden, or is not an image.
    others: Vec<PathBuf>,
}

/// The images of one part.
pub struct Selection<'a> {
    pub part: Part,
    pub images: Vec<&'a Path>,
    /// The name of each one's class, if they are to have labels.
    pub classes: Vec<String>,
}

impl Listing {
    pub fn of_image(name: PathBuf) -> Self {
        Self { images: vec![name], ..Self::default() }
    }

    pub fn of_folder(root: &Path) -> Result<Self> {
        let (mut listing, mut entries) = (Self::default(), 0);
        let mut walk =
            WalkDir::new(root).min_depth(1).follow_links(true).sort_by_file_name().into_iter();
        while let Some(entry) = walk.next() {
            entries += 1;
            ensure!(entries <= MOST_ENTRIES, "the folder has more than the limit of 2^21 files");
            let entry = entry.map_err(unreadable)?;
            let path = entry.path().strip_prefix(root).map_err(invalid)?.to_owned();
            let (name, kind) = (entry.file_name().to_string_lossy(), entry.file_type());
            let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
            if name.starts_with('.') || name == "__MACOSX" {
                kind.is_dir().then(|| walk.skip_current_dir());
                listing.others.push(path);
            } else if kind.is_dir() {
                listing.folders.push(path);
            } else if kind.is_file() && EXTENSIONS.iter().any(|it| extension == *it) {
                listing.images.push(path);
            } else {
                listing.others.push(path);
            }
        }
        ensure!(
            !listing.images.is_empty(),
            "the folder has no train-images-idx3-ubyte, and no PNG, JPEG, BMP, WebP or GIF file"
        );
        Ok(listing)
    }

    /// The images of the part that suits a `purpose` best.
    pub fn choose(&self, purpose: Purpose) -> Result<Selection<'_>> {
        let is_labelled = purpose != Purpose::Prediction;
        for part in Part::preferred(purpose) {
            if let Some(selection) = self.select(part, is_labelled)? {
                return Ok(selection);
            }
        }
        bail!(
            "to train or to test, each class's images must be in a folder of its own, as in cat/1.png"
        )
    }

    /// The images of a part, if it has some. One that `is_labelled` must be in a class's folder.
    pub fn select(&self, part: Part, is_labelled: bool) -> Result<Option<Selection<'_>>> {
        let Some(top) = self.top(part) else { return Ok(None) };
        let is_wanted =
            |path: &&Path| path.starts_with(top) && (!is_labelled || path.parent() != Some(top));
        let images = Vec::from_iter(self.images.iter().map(PathBuf::as_path).filter(is_wanted));
        if images.is_empty() {
            return Ok(None);
        }
        // macOS spells an accent as a letter of its own.
        let class = |path: &Path| {
            let name = path.iter().nth(top.iter().count()).unwrap_or_default();
            String::from_iter(name.to_string_lossy().nfc())
        };
        let classes = Vec::from_iter(images.iter().filter(|_| is_labelled).map(|path| class(path)));
        // Leaving a class out would renumber those after it.
        if is_labelled && matches!(part, Part::Whole | Part::Train) {
            let filled = BTreeSet::from_iter(&classes);
            if let Some(empty) = self.inside(top).find(|folder| !filled.contains(&class(folder))) {
                bail!(
                    "the class's folder {} has no PNG, JPEG, BMP, WebP or GIF file",
                    shown(empty)
                );
            }
        }
        Ok(Some(Selection { part, images, classes }))
    }

    /// The folder that holds a part. There are parts if one has folders in it, since a class can be
    /// called `train` too, or if every folder is one.
    fn top(&self, part: Part) -> Option<&Path> {
        let root = Path::new("");
        let is = |folder: &Path, part: Part| {
            part.words().iter().any(|word| folder.as_os_str().eq_ignore_ascii_case(word))
        };
        let is_part =
            |folder| Part::preferred(Purpose::Training).into_iter().any(|part| is(folder, part));
        let has_parts = self.inside(root).any(|it| is_part(it) && self.inside(it).next().is_some())
            || self.inside(root).all(is_part) && self.inside(root).next().is_some();
        match part {
            Part::Whole => (!has_parts).then_some(root),
            _ => self.inside(root).find(|folder| has_parts && is(folder, part)),
        }
    }

    fn inside<'a>(&'a self, top: &'a Path) -> impl Iterator<Item = &'a Path> {
        self.folders.iter().map(PathBuf::as_path).filter(move |folder| folder.parent() == Some(top))
    }

    /// Says what was passed over, when these selections were `used`.
    pub fn notices(&self, used: &[&Selection]) -> Vec<String> {
        let mut notices = Vec::new();
        if !self.others.is_empty() {
            let others = listed(self.others.iter().map(|path| shown(path)));
            notices.push(format!(
                "passed over what is hidden or is not a PNG, JPEG, BMP, WebP or GIF file: {others}"
            ));
        }
        let used = BTreeSet::from_iter(used.iter().flat_map(|it| it.images.iter().copied()));
        let unused =
            Vec::from_iter(self.images.iter().filter(|path| !used.contains(path.as_path())));
        if let Some(first) = unused.first() {
            let (images, first) = (counted(unused.len(), "image"), shown(first));
            notices.push(format!(
                "passed over {images} in another part or in no class's folder, such as {first}"
            ));
        }
        notices
    }
}

fn unreadable(error: walkdir::Error) -> Error {
    match (error.path(), error.io_error()) {
        (Some(path), Some(cause)) => invalid(format!("{}: {cause}", path.display())),
        _ => invalid(error),
    }
}

fn shown(path: &Path) -> String {
    quote(&path.to_string_lossy())
}
