//! Arrays on the host, read a block at a time so that a file need not fit in memory.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use gpubridge::ir::text::Dtype;
use gpubridge::npy::{Header, Order};
use gpubridge::{Expr, Scalar, Stream, Type, Untyped};

pub(crate) enum Storage {
    Memory(Vec<u8>),
    /// A file, and where its elements start.
    File(File, u64),
    /// Only the type was given, and perhaps the shape, so zeros stand in for the elements.
    Absent {
        has_shape: bool,
    },
}

pub(crate) struct Array {
    pub(crate) header: Header,
    pub(crate) storage: Storage,
}

impl Array {
    /// An array of these values, in row-major order. The two parts of a complex element are neighbours.
    pub(crate) fn of(dtype: Dtype, shape: &[usize], values: &[Scalar]) -> Result<Self> {
        let size = dtype.part().size();
        let unused = if cfg!(target_endian = "big") { 8 - size } else { 0 };
        let bytes =
            values.iter().flat_map(|x| x.bits().to_ne_bytes().into_iter().skip(unused).take(size));
        Ok(Self {
            header: Header::new(dtype, shape, Order::C)?,
            storage: Storage::Memory(bytes.collect()),
        })
    }

    /// Opens a `.npy` file, and checks all but its data.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        // Windows would only say that access is denied.
        ensure!(!path.is_dir(), "it is a directory");
        let mut file = File::open(path)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Self::read(&mut file);
        }
        let header = Header::read(&mut file)?;
        let start = file.stream_position()?;
        let held = metadata.len().saturating_sub(start);
        header.check_length(held)?;
        if let extra @ 1.. = held - header.bytes() as u64 {
            tracing::warn!(
                "{} has {extra} bytes after its array, which are ignored",
                path.display()
            );
        }
        Ok(Self { header, storage: Storage::File(file, start) })
    }

    /// Reads a `.npy` file into memory, which grows only as the data arrives.
    pub(crate) fn read(from: &mut impl Read) -> Result<Self> {
        let header = Header::read(from)?;
        let mut bytes = Vec::new();
        from.take(header.bytes() as u64).read_to_end(&mut bytes)?;
        header.check_length(bytes.len() as u64)?;
        Ok(Self { header, storage: Storage::Memory(bytes) })
    }

    /// Reads the whole array into memory, and closes its file.
    pub(crate) fn load(&mut self) -> Result<()> {
        if let Storage::File(..) = self.storage {
            let mut bytes = reserve(self.header.bytes())?;
            bytes.resize(self.header.bytes(), 0);
            self.reader(0)?
                .read_exact(&mut bytes)
                .context("the file's data could not be read to its end")?;
            self.storage = Storage::Memory(bytes);
        }
        Ok(())
    }

    pub(crate) fn is_f64(&self) -> bool {
        self.header.dtype().part() == Type::F64
    }

    /// Its value, if it is real and has no axes.
    pub(crate) fn item(&self) -> Result<Option<Scalar>> {
        let (Dtype::Real(ty), []) = (self.header.dtype(), self.header.shape()) else {
            return Ok(None);
        };
        let bytes = &mut [0; 8][..ty.size()];
        self.reader(0)?.read_exact(bytes)?;
        self.header.decode(bytes);
        Ok(Some(scalar(ty, bytes)))
    }

    /// Copies all of it to a device.
    pub(crate) fn upload(&self, stream: &Stream) -> gpubridge::Result<Expr<Untyped>> {
        self.upload_block(stream, 0, self.header.shape())
    }

    /// Copies a block of this shape to a device. It is stored without gaps, from element `first` on.
    pub(crate) fn upload_block(
        &self,
        stream: &Stream,
        first: usize,
        shape: &[usize],
    ) -> gpubridge::Result<Expr<Untyped>> {
        let reader = self.reader((first * self.header.dtype().size()) as u64);
        let mut reader = reader.map_err(|error| gpubridge::Error::invalid(error.to_string()))?;
        self.header.block(shape)?.upload(stream, &mut reader)
    }

    /// The stored bytes, from `offset` on.
    pub(crate) fn reader(&self, offset: u64) -> std::io::Result<Box<dyn Read + '_>> {
        Ok(match &self.storage {
            Storage::Memory(bytes) => Box::new(&bytes[offset as usize..]),
            Storage::File(file, start) => {
                let mut file = file;
                file.seek(SeekFrom::Start(start + offset))?;
                Box::new(file)
            }
            Storage::Absent { .. } => Box::new(std::io::repeat(0)),
        })
    }
}

/// For each axis of an array, its length and its stride in elements.
pub(crate) fn axes(header: &Header) -> Vec<(usize, usize)> {
    let lengths = header.shape();
    let faster = |axis: usize| match header.order() {
        Order::C => &lengths[axis + 1..],
        Order::Fortran => &lengths[..axis],
    };
    (0..lengths.len()).map(|axis| (lengths[axis], faster(axis).iter().product())).collect()
}

/// An empty vector with room for so many bytes, or an error where `Vec` would abort.
pub(crate) fn reserve(len: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len).map_err(|_| anyhow!("no memory for an array of {len} bytes"))?;
    Ok(bytes)
}

/// The value that these native bytes hold.
pub(crate) fn scalar(ty: Type, bytes: &[u8]) -> Scalar {
    let push = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
    let bytes = bytes[..ty.size()].iter();
    let bits = if cfg!(target_endian = "big") { bytes.fold(0, push) } else { bytes.rfold(0, push) };
    Scalar::from_bits(ty, bits)
}
