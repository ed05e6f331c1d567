//! A kernel's view of memory. Every access is checked for alignment, state space and bounds.

use std::sync::Arc;

use parking_lot::Mutex;

use super::warp::Warp;
use super::{Fault, Host, Launch, Outcome};
use crate::footprint::{Footprint, Touch};
use crate::heap::{Block, Kind, POISON};
use crate::layout::{LOCAL_WINDOW, Layout, SHARED_WINDOW, WINDOW_BYTES};
use crate::program::{Access, LANES, Mask, Reg, Update, lanes_of};
use crate::ptx::Space;
use crate::status::{
    ILLEGAL_ADDRESS, INVALID_ADDRESS_SPACE, MISALIGNED_ADDRESS, Result, violation,
};

/// Makes atomics atomic between devices too.
static ATOMICS: Mutex<()> = Mutex::new(());

pub(super) struct Memory<'a> {
    launch: &'a Launch,
    pub(super) host: &'a dyn Host,
    layout: Layout,
    shared: Vec<u8>,
    /// The blocks used so far, the latest first.
    blocks: Vec<Arc<Block>>,
    pub(super) footprint: Footprint,
}

/// The checked places of one access by a warp.
struct Places {
    pointers: [*mut u8; LANES],
    /// Lanes whose place is in global memory.
    global: Mask,
    /// Lanes whose place no other thread can see.
    private: Mask,
}

/// # Safety
/// `bytes`, which is 1, 2, 4 or 8, must be readable at `from`.
#[inline]
pub(super) unsafe fn read(from: *const u8, bytes: u64) -> u64 {
    // SAFETY: the caller's duty.
    unsafe {
        match bytes {
            1 => from.read().into(),
            2 => from.cast::<u16>().read_unaligned().into(),
            4 => from.cast::<u32>().read_unaligned().into(),
            _ => from.cast::<u64>().read_unaligned(),
        }
    }
}

/// # Safety
/// `bytes`, which is 1, 2, 4 or 8, must be writable at `to`.
#[inline]
unsafe fn write(to: *mut u8, bytes: u64, value: u64) {
    // SAFETY: the caller's duty.
    unsafe {
        match bytes {
            1 => to.write(value as u8),
            2 => to.cast::<u16>().write_unaligned(value as u16),
            4 => to.cast::<u32>().write_unaligned(value as u32),
            _ => to.cast::<u64>().write_unaligned(value),
        }
    }
}

/// The state space that an address is in, and its address there.
#[inline]
fn classify(space: Space, address: u64) -> (Space, u64) {
    match space {
        Space::Generic if address.wrapping_sub(SHARED_WINDOW) < WINDOW_BYTES => {
            (Space::Shared, address - SHARED_WINDOW)
        }
        Space::Generic if address.wrapping_sub(LOCAL_WINDOW) < WINDOW_BYTES => {
            (Space::Local, address - LOCAL_WINDOW)
        }
        _ => (space, address),
    }
}

impl<'a> Memory<'a> {
    pub(super) fn new(launch: &'a Launch, host: &'a dyn Host) -> Self {
        let mut layout = launch.kernel.shared.clone();
        if let Some(address) = launch.kernel.dynamic_shared {
            layout.grow(address, launch.dynamic_shared as usize);
        }
        let shared = vec![0; layout.bytes];
        Self { launch, host, layout, shared, blocks: Vec::new(), footprint: Footprint::default() }
    }

    pub(super) fn poison_shared(&mut self) {
        self.shared.fill(POISON);
    }

    #[cold]
    fn find_block(&mut self, address: u64, len: u64) -> Result<*mut u8> {
        let known = self.blocks.iter().position(|block| block.locate(address, 1).is_some());
        let block = match known {
            Some(at) => self.blocks.remove(at),
            None => self.host.resolve(address)?,
        };
        let pointer = block.locate(address, len);
        self.blocks.insert(0, block);
        pointer.ok_or_else(|| {
            violation(
                ILLEGAL_ADDRESS,
                format!("{len} bytes at {address:#x} overrun their allocation"),
            )
        })
    }

    /// Where one thread's `len` bytes are kept.
    #[inline]
    pub(super) fn place(
        &mut self,
        local: &mut [u8],
        lane: usize,
        (space, address): (Space, u64),
        len: u64,
        touch: Touch,
    ) -> Result<*mut u8> {
        if address & (len - 1) != 0 {
            return Err(violation(
                MISALIGNED_ADDRESS,
                format!("{address:#x} is not aligned to {len} bytes"),
            ));
        }
        let kernel = &self.launch.kernel;
        let (space, address) = classify(space, address);
        let (layout, start) = match space {
            Space::Shared => (&self.layout, self.shared.as_mut_ptr()),
            Space::Local => {
                (&kernel.local, local.as_mut_ptr().wrapping_add(lane * kernel.local.bytes))
            }
            Space::Param => (&kernel.params, self.launch.params.as_ptr().cast_mut()),
            Space::Generic | Space::Global | Space::Const => {
                let pointer = match self.blocks.first().and_then(|block| block.locate(address, len))
                {
                    Some(pointer) => pointer,
                    None => self.find_block(address, len)?,
                };
                let wants_constant = space == Space::Const;
                let suits = match self.blocks[0].kind {
                    Kind::Constant => space != Space::Global && !touch.writes(),
                    _ => !wants_constant,
                };
                if !suits {
                    return Err(violation(
                        INVALID_ADDRESS_SPACE,
                        format!("{address:#x} is in another state space"),
                    ));
                }
                self.footprint.spans(touch).add(address..address + len);
                return Ok(pointer);
            }
        };
        match layout.locate(address, len) {
            Some(offset) => Ok(start.wrapping_add(offset)),
            None => Err(violation(
                ILLEGAL_ADDRESS,
                format!("{len} bytes at {address:#x} are outside every {space:?} variable"),
            )),
        }
    }

    #[inline]
    fn places(
        &mut self,
        warp: &mut Warp<'_>,
        access: &Access,
        count: usize,
        active: Mask,
    ) -> Outcome<Places> {
        let Access { space, base, offset, ty, touch } = *access;
        let (bases, len) = (warp.registers.checked(base, active)?, ty.bytes() * count as u64);
        let mut places = Places { pointers: [std::ptr::null_mut(); LANES], global: 0, private: 0 };
        let first = active.trailing_zeros() as usize % LANES;
        let start = bases[first].wrapping_add(offset);
        let (actual, _) = classify(space, start);
        let mut place = |lane, address| {
            self.place(&mut warp.local, lane, (space, address), len, touch)
                .map_err(|failure| Fault { lane, failure })
        };
        // Where all lanes use one place, or neighbouring ones, checking both ends is enough.
        let step = bases[1].wrapping_sub(bases[0]);
        let regular = (step == 0 || step == len)
            && bases.windows(2).all(|pair| pair[1].wrapping_sub(pair[0]) == step);
        if active == !0 && regular && actual != Space::Local {
            let end = start.wrapping_add(step * (LANES as u64 - 1));
            if let (Ok(pointer), Ok(_)) = (place(0, start), place(LANES - 1, end)) {
                places.pointers =
                    std::array::from_fn(|lane| pointer.wrapping_add(lane * step as usize));
                if !matches!(actual, Space::Shared | Space::Param) {
                    places.global = active;
                    self.footprint.spans(touch).add(start..end + len);
                }
                return Ok(places);
            }
        }
        for lane in lanes_of(active) {
            let address = bases[lane].wrapping_add(offset);
            places.pointers[lane] = place(lane, address)?;
            match classify(space, address).0 {
                Space::Local => places.private |= 1 << lane,
                Space::Shared | Space::Param => {}
                _ => places.global |= 1 << lane,
            }
        }
        Ok(places)
    }

    pub(super) fn load(
        &mut self,
        warp: &mut Warp<'_>,
        access: &Access,
        dst: &[Reg],
        active: Mask,
    ) -> Outcome {
        let (places, bytes) = (self.places(warp, access, dst.len(), active)?, access.ty.bytes());
        let mut row = [0; LANES];
        for (offset, &register) in (0..).step_by(bytes as usize).zip(dst) {
            for lane in lanes_of(active) {
                // SAFETY: `places` has checked the whole vector.
                row[lane] =
                    access.ty.extend(unsafe { read(places.pointers[lane].add(offset), bytes) });
            }
            warp.registers.assign(register, &row, active);
        }
        Ok(())
    }

    pub(super) fn store(
        &mut self,
        warp: &mut Warp<'_>,
        access: &Access,
        src: &[Reg],
        active: Mask,
    ) -> Outcome {
        let (places, bytes) = (self.places(warp, access, src.len(), active)?, access.ty.bytes());
        for (offset, &register) in (0..).step_by(bytes as usize).zip(src) {
            let row = warp.registers.checked(register, active & !places.private)?;
            for lane in lanes_of(active) {
                // SAFETY: `places` has checked the whole vector, and `decode` that it is writable.
                unsafe { write(places.pointers[lane].add(offset), bytes, row[lane]) };
            }
        }
        Ok(())
    }

    pub(super) fn atomic(
        &mut self,
        warp: &mut Warp<'_>,
        access: &Access,
        (dst, [b, c]): (Reg, [Reg; 2]),
        update: &Update,
        active: Mask,
    ) -> Outcome {
        let (places, bytes) = (self.places(warp, access, 1, active)?, access.ty.bytes());
        if let Some(lane) = lanes_of(places.private).next() {
            return Err(Fault::new(lane, INVALID_ADDRESS_SPACE, "an atomic on local memory"));
        }
        let (b, c) = (warp.registers.checked(b, active)?, warp.registers.checked(c, active)?);
        let mut old = [0; LANES];
        let _exclusive = ATOMICS.lock();
        for lane in lanes_of(active) {
            let (pointer, global) = (places.pointers[lane], places.global >> lane & 1 == 1);
            // SAFETY: `places` has checked it, and `decode` that it is writable.
            unsafe {
                old[lane] = read(pointer, bytes);
                write(pointer, bytes, update(old[lane], b[lane], c[lane], global));
            }
        }
        warp.registers.assign(dst, &old, active);
        Ok(())
    }
}
