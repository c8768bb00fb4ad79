"""Finding the labels, photos and splits among the paths that a user gives."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from hdm_data.converted import splits_in
from hdm_data.dataset import DataError, some
from hdm_data.files import Paths, existing, files_below, read_bytes, reported
from hdm_data.hdf5 import hdf5_kind
from hdm_data.idx import is_idx
from hdm_data.image_folders import classes_of
from hdm_data.landmarks import imglab, keypoint_csv, matlab, pts, torch7
from hdm_data.landmarks.converted import read_converted
from hdm_data.landmarks.faces import Face, Reading
from hdm_data.landmarks.joining import LandmarkSet, identity, join
from hdm_data.names import SPLITS, notes_on_split, split_of, standing_for
from hdm_data.photos import SUFFIXES, is_photo
from hdm_data.sources import sources_at
from hdm_data.text import decode

Reader = Callable[[Path, Reading], list[Face]]

# A file with one of these endings counts even if it is broken, so that the user hears what is wrong with it.
_ONE_FACE: dict[str, Reader] = {".pts": pts.read_faces, ".mat": matlab.read_faces, ".t7": torch7.read_faces}
_TEXT_SUFFIXES = (".xml", ".csv", ".tsv", ".txt")
_PHOTO_CELL = re.compile(rf"({'|'.join(map(re.escape, SUFFIXES))})([,;|\s\"]|$)", re.IGNORECASE)
_NUMBER_CELL = re.compile(r"(?<![^,;|\s\"])[-+]?\d[-+\d.eE]*(?![^,;|\s\"])")


def holds_landmarks(paths: Paths) -> bool:
    """Say whether any of the paths holds landmark labels, or photos that are not sorted into classes."""
    for path in map(Path, paths):
        try:
            if path.is_file() and (_reader(path) or is_photo(path) or hdf5_kind(path) == "landmarks"):
                return True
            if path.is_dir() and _folder_holds_landmarks(path):
                return True
        except DataError:
            continue
    return False


def _folder_holds_landmarks(folder: Path) -> bool:
    """A picture that was saved beside other data does not make them a set of photos."""
    for file in files_below(folder):
        if _is_label(file) and not _is_stray(file):
            return True
        if file.suffix.lower() not in SUFFIXES and is_idx(file):
            return False
    sources = sources_at(folder)
    return all(source.format == "images" and len(classes_of(source)) < 2 for source in sources)


def _is_stray(file: Path) -> bool:
    """MATLAB and Torch files of any kind come with data sets, such as meta.mat beside the folders of classes."""
    if file.suffix.lower() not in (".mat", ".t7") or file.stem.endswith("_pts"):
        return False
    beside = list(file.parent.iterdir())
    return any(map(Path.is_dir, beside)) and not any(own.suffix.lower() in SUFFIXES for own in beside)


def landmark_splits(paths: Paths) -> list[str | None]:
    """Return the splits that the paths hold: "train", "validation", "test", or None where names do not say."""
    found: set[str | None] = set()
    for path in existing(paths):
        if hdf5_kind(path) == "landmarks":
            found |= set(splits_in(path, "hdm_landmarks"))
            continue
        labels, photos = _splits(path)
        found |= set((labels or photos).values())
    return [split for split in SPLITS if split in found]


def read_landmarks(paths: Paths | Path, split: str | None = None, *, photos_only: bool = False) -> LandmarkSet:
    """Read files and folders as one set. Where they hold several splits, `split` says which to take.

    With `photos_only`, the set has each photo once, labelled or not, and no shapes or boxes.
    """
    paths = existing(paths)
    if stored := [path for path in map(Path, paths) if hdf5_kind(path) == "landmarks"]:
        if len(paths) > 1:
            raise DataError(f"{stored[0]} is a whole data set; convert everything that belongs together into one file")
        return read_converted(stored[0], split, photos_only)
    with reported(some(paths)):
        return _read_files(paths, split, photos_only)


def _read_files(paths: Paths, split: str | None, photos_only: bool) -> LandmarkSet:
    reading = Reading()
    labels, photos = _select_among(paths, split, reading)
    faces = _read_labels(_distinct(_points_files(labels, photos, paths, reading)), reading)
    labelled = {identity(face.photo) for face in faces}
    unlabelled = [photo for photo in _distinct(photos) if identity(photo) not in labelled]
    source = " and ".join(map(str, paths))
    if photos_only and faces:
        every = [Face(photo, "photos") for photo in _distinct([face.photo for face in faces] + unlabelled)]
        return replace(join(every, source, Reading()), files=tuple(labels))
    for photo in unlabelled if faces else ():
        reading.note("photos without labels, left out", photo)
    if not faces and not unlabelled:
        raise DataError(f"{source} has no landmark labels or photos")
    return join(faces or [Face(photo, "photos") for photo in unlabelled], source, reading)


def _reader(file: Path) -> Reader | None:
    if reader := _ONE_FACE.get(file.suffix.lower()):
        return reader
    head = read_bytes(file, 2**16)
    if head.startswith(b"MATLAB"):
        return matlab.read_faces
    text = decode(head).lstrip()
    if "\0" in text:
        return None
    if text.startswith("<"):
        return imglab.read_faces if re.search(r"<(\w+:)?dataset\b", text) else None
    if re.match(r"(version.*\s+)?n_points", text):
        return pts.read_faces
    rows = (line for line in text.split("\n") if _PHOTO_CELL.search(line))
    listed = any(len(_NUMBER_CELL.findall(row)) >= 2 for row in rows)
    return keypoint_csv.read_faces if listed and keypoint_csv.names_points(file, text) else None


def _is_label(file: Path) -> bool:
    suffix = file.suffix.lower()
    return suffix in _ONE_FACE or (suffix in _TEXT_SUFFIXES and _reader(file) is not None)


def _contents(path: Path) -> tuple[list[Path], list[Path]]:
    """Return the label files and the photos at a path."""
    if not path.is_dir():
        return ([], [path]) if path.suffix.lower() not in _ONE_FACE and is_photo(path) else ([path], [])
    files = list(files_below(path))
    labels, photos = list(filter(_is_label, files)), [file for file in files if file.suffix.lower() in SUFFIXES]
    if not labels and not photos:
        raise DataError(f"{path} has no photos, and no .pts, .mat, .t7, imglab XML or keypoint CSV files")
    return labels, photos


def _split_of(file: Path, root: Path) -> str | None:
    """Folders and lists name a split. One face's own name does not: 300W-LP trains on LFPW_image_test_0001."""
    parts = file.relative_to(root).parts or (file.name,)
    return split_of(*(parts if file.suffix.lower() in _TEXT_SUFFIXES else parts[:-1]))


def _splits(path: Path) -> tuple[dict[Path, str | None], dict[Path, str | None]]:
    """Return the split of each label file and of each photo at a path. A folder's own name counts last."""
    labels, photos = ({file: _split_of(file, path) for file in files} for files in _contents(path))
    if path.is_dir() and not any((labels or photos).values()):
        own = split_of(Path(identity(path)).name)
        return dict.fromkeys(labels, own), dict.fromkeys(photos, own)
    return labels, photos


def _select(path: Path, split: str | None, reading: Reading) -> tuple[str | None, list[Path], list[Path]]:
    """Return the one split that is taken from a path, its label files, and the photos that they should cover."""
    labels, photos = _splits(path)
    splits = labels or photos
    if len(present := set(splits.values())) == 1:
        return present.pop(), list(labels), list(photos)
    if (split := standing_for(split, present)) not in present:
        wanted = f"none is named as the {split} split" if split else "no split was chosen"
        examples = {own: path / file.relative_to(path).parts[0] for file, own in splits.items()}
        raise DataError(f"{path} has several data sets, and {wanted}; name one, such as {some(examples.values())}")
    for file, own in splits.items():
        if own != split and None in (split, own):
            reading.note(f"files outside the {split or 'unnamed'} split, left out", file)
    return split, [file for file in labels if labels[file] == split], [file for file in photos if photos[file] == split]


def _select_among(paths: Paths, split: str | None, reading: Reading) -> tuple[list[Path], list[Path]]:
    """Of paths that each hold another split, such as trainset/ and testset/, keep the one that is asked for."""
    parts = [_select(Path(path), split, reading) for path in paths]
    held = {own for own, _, _ in parts}
    for note in notes_on_split(split, held, map(Path, paths)):
        reading.note(note, paths[0])
    if (split := standing_for(split, held)) and split in held:
        parts = [part for part in parts if part[0] in (split, None)]
    return [file for _, labels, _ in parts for file in labels], [file for _, _, photos in parts for file in photos]


def _points_files(labels: list[Path], photos: list[Path], paths: Paths, reading: Reading) -> list[Path]:
    """In 300W-LP, go from `<SET>/<name>.jpg` and the pose file beside it to `landmarks/<SET>/<name>_pts.mat`."""
    named, known = set(map(Path, paths)), set(map(identity, labels))
    folders = {folder: Path(identity(folder)) for folder in {file.parent for file in labels + photos}}
    sets = {
        folder: whole.parent / "landmarks" / whole.name
        for folder, whole in folders.items()
        if (whole.parent / "landmarks" / whole.name.removesuffix("_Flip")).is_dir()
    }
    poses = {file for file in labels if file.parent in sets and file.suffix.lower() == ".mat"}
    found = [file for file in labels if file not in poses]
    for file in sorted(poses | {photo for photo in photos if photo.parent in sets and photo not in named}):
        options = (sets[file.parent] / f"{file.stem}_pts{suffix}" for suffix in (".mat", ".t7"))
        if points := next(filter(Path.is_file, options), None):
            found += [] if str(points) in known else [points]
        elif file in named:
            found.append(file)
        elif file in poses:
            reading.note("300W-LP poses without a file under landmarks/, whose own pt2d is not reliable", file)
    return found


def _distinct(files: list[Path]) -> list[Path]:
    return list({identity(file): file for file in files}.values())


def _read_labels(files: list[Path], reading: Reading) -> list[Face]:
    """Read every file before giving up, so that one message tells how many need mending."""
    faces, faults = [], {}
    for file in files:
        try:
            fallback = imglab.read_faces if file.suffix.lower() == ".xml" else keypoint_csv.read_faces
            faces += (_reader(file) or fallback)(file, reading)
        except DataError as error:
            faults[file] = error
    if faults:
        first, *others = faults
        raise DataError(f"{faults[first]}{f'. Also unreadable: {some(others)}' if others else ''}")
    return faces
