//! Streams, events and host callbacks.

use std::ffi::c_void;
use std::sync::{Arc, OnceLock};

use super::{Handle, check_flags, non_null, put};
use crate::driver::queue::Event;
use crate::driver::work::Work;
use crate::driver::{CHANGED, Call, Clock, enter, find, new_handle};
use crate::status::{Code, INVALID_HANDLE, INVALID_VALUE, Result, SUCCESS, violation};

pub(super) const GREATEST_PRIORITY: i32 = -5;
const NON_BLOCKING: u32 = 1;
const DISABLE_TIMING: u32 = 2;

fn create(call: &mut Call, stream: Option<&mut Handle>, flags: u32, priority: i32) -> Result {
    let (context, out) = (call.current()?, non_null(stream)?);
    check_flags(flags, NON_BLOCKING)?;
    *out = call.create_stream(context, flags != NON_BLOCKING, priority.clamp(GREATEST_PRIORITY, 0));
    Ok(())
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamCreate(stream: Option<&mut Handle>, flags: u32) -> Code {
    enter("cuStreamCreate", |call| create(call, stream, flags, 0))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamCreateWithPriority(
    stream: Option<&mut Handle>,
    flags: u32,
    priority: i32,
) -> Code {
    enter("cuStreamCreateWithPriority", |call| create(call, stream, flags, priority))
}

/// Work that is still queued goes on.
#[unsafe(no_mangle)]
pub extern "C" fn cuStreamDestroy_v2(handle: Handle) -> Code {
    enter("cuStreamDestroy_v2", |call| {
        let stream = *find(&mut call.streams, handle, "stream")?;
        call.check_bound(stream.context, "stream")?;
        call.streams.remove(&handle);
        call.queues[stream.queue].close();
        CHANGED.notify_all();
        call.healthy(stream.context)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamGetFlags(stream: Handle, flags: Option<&mut u32>) -> Code {
    enter("cuStreamGetFlags", |call| {
        call.stream(stream)
            .and_then(|stream| put(flags, (!call.queues[stream.queue].blocking).into()))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamGetPriority(stream: Handle, priority: Option<&mut i32>) -> Code {
    enter("cuStreamGetPriority", |call| put(priority, call.stream(stream)?.priority))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamGetCtx(stream: Handle, context: Option<&mut Handle>) -> Code {
    enter("cuStreamGetCtx", |call| put(context, call.stream(stream)?.context))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamQuery(stream: Handle) -> Code {
    enter("cuStreamQuery", |call| {
        let stream = call.stream(stream)?;
        let work = call.frontier(stream);
        call.poll(stream.context, &work)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamSynchronize(stream: Handle) -> Code {
    enter("cuStreamSynchronize", |call| {
        let stream = call.stream(stream)?;
        let work = call.frontier(stream);
        call.wait(stream.context, &work)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamWaitEvent(stream: Handle, event: Handle, flags: u32) -> Code {
    enter("cuStreamWaitEvent", |call| {
        let stream = call.stream(stream)?;
        check_flags(flags, 0)?;
        let recorded = find(&mut call.events, event, "event")?.clock.clone();
        call.queues[stream.queue].clock.join(&recorded);
        Ok(())
    })
}

fn submit_callback(
    call: &mut Call,
    stream: Handle,
    callback: impl FnOnce(Code) + Send + 'static,
) -> Result {
    let stream = call.stream(stream)?;
    call.submit(stream, Work::Callback(Box::new(callback)));
    Ok(())
}

/// The function is never called if the context fails first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuLaunchHostFunc(
    stream: Handle,
    function: Option<unsafe extern "C" fn(*mut c_void)>,
    data: *mut c_void,
) -> Code {
    enter("cuLaunchHostFunc", |call| {
        let (function, data) = (non_null(function)?, data as usize);
        submit_callback(call, stream, move |status| {
            if status == SUCCESS {
                // SAFETY: the caller gave a function that takes this data, on any thread.
                unsafe { function(data as *mut c_void) };
            }
        })
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuStreamAddCallback(
    stream: Handle,
    function: Option<unsafe extern "C" fn(Handle, Code, *mut c_void)>,
    data: *mut c_void,
    flags: u32,
) -> Code {
    enter("cuStreamAddCallback", |call| {
        let (function, data) = (non_null(function)?, data as usize);
        check_flags(flags, 0)?;
        // SAFETY: the caller gave a function that takes this data, on any thread.
        submit_callback(call, stream, move |status| unsafe {
            function(stream, status, data as *mut c_void)
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamWaitValue32(
    stream: Handle,
    address: u64,
    value: u32,
    flags: u32,
) -> Code {
    enter("cuStreamWaitValue32", |call| {
        let stream = call.stream(stream)?;
        check_flags(flags, 3)?;
        if !address.is_multiple_of(4) {
            return Err(violation(
                INVALID_VALUE,
                format!("{address:#x} is not aligned to 4 bytes"),
            ));
        }
        let word = call.range(Some(stream.context), address, 4, INVALID_VALUE)?;
        let test = Box::new(move |now: u32| match flags {
            0 => now.wrapping_sub(value) as i32 >= 0,
            1 => now == value,
            2 => now & value != 0,
            _ => !(now | value) != 0,
        });
        call.submit(stream, Work::Gate { word, test });
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamWriteValue32(
    stream: Handle,
    address: u64,
    value: u32,
    _flags: u32,
) -> Code {
    super::copy::fill("cuStreamWriteValue32", address, &value.to_le_bytes(), 1, Some(stream))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventCreate(event: Option<&mut Handle>, flags: u32) -> Code {
    enter("cuEventCreate", |call| {
        let (context, handle) = (call.current()?, new_handle());
        check_flags(flags, 3)?;
        put(event, handle)?;
        let timed = flags & DISABLE_TIMING == 0;
        call.events.insert(handle, Event { context, timed, clock: Clock::default(), time: None });
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventDestroy_v2(event: Handle) -> Code {
    enter("cuEventDestroy_v2", |call| {
        let context = call.event(event)?.context;
        call.events.remove(&event);
        call.healthy(context)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventRecord(event: Handle, stream: Handle) -> Code {
    enter("cuEventRecord", |call| {
        call.event(event)?;
        let (stream, time) = (call.stream(stream)?, Arc::new(OnceLock::new()));
        let clock = call.submit(stream, Work::Mark(time.clone()));
        let event = call.event(event)?;
        (event.clock, event.time) = (clock, Some(time));
        Ok(())
    })
}

fn recorded(call: &mut Call, event: Handle) -> Result<(Handle, Clock)> {
    call.event(event).map(|event| (event.context, event.clock.clone()))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventQuery(event: Handle) -> Code {
    enter("cuEventQuery", |call| {
        recorded(call, event).and_then(|(context, work)| call.poll(context, &work))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventSynchronize(event: Handle) -> Code {
    enter("cuEventSynchronize", |call| {
        recorded(call, event).and_then(|(context, work)| call.wait(context, &work))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventElapsedTime(
    milliseconds: Option<&mut f32>,
    start: Handle,
    end: Handle,
) -> Code {
    enter("cuEventElapsedTime", |call| {
        let mut time_of = |handle| -> Result<_> {
            let event = call.event(handle)?;
            let time = event.time.clone().filter(|_| event.timed).ok_or(INVALID_HANDLE)?;
            recorded(call, handle).and_then(|(context, work)| call.poll(context, &work))?;
            Ok(*time.get().ok_or(INVALID_HANDLE)?)
        };
        let (start, end) = (time_of(start)?, time_of(end)?);
        put(milliseconds, ((end - start).as_secs_f32() - (start - end).as_secs_f32()) * 1e3)
    })
}
