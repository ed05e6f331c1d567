//! Contexts and peer access.

use super::{Handle, check_flags, non_null, put, put_optional};
use crate::driver::context::{Context, STACK, Stack};
use crate::driver::{Clock, enter, new_handle};
use crate::status::{self, Code, INVALID_CONTEXT, ensure, violation};

const CONTEXT_FLAGS: u32 = 0xff;
/// The stack, the printf buffer and the heap.
const DEFAULT_LIMITS: [usize; 3] = [1024, 1 << 20, 8 << 20];

#[unsafe(no_mangle)]
pub extern "C" fn cuDevicePrimaryCtxRetain(context: Option<&mut Handle>, device: i32) -> Code {
    enter("cuDevicePrimaryCtxRetain", |call| {
        let (handle, _) = call.primary(device)?;
        put(context, handle)?;
        // Another thread may be half-way through releasing it.
        call.block_while(|machine| machine.contexts[&handle].closing);
        call.retain(handle)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDevicePrimaryCtxRelease_v2(device: i32) -> Code {
    enter("cuDevicePrimaryCtxRelease_v2", |call| {
        let (handle, context) = call.primary(device)?;
        let left = context.references.checked_sub(1);
        context.references =
            left.ok_or_else(|| violation(INVALID_CONTEXT, "the context is not retained"))?;
        if context.references == 0 {
            call.tear_down(handle);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDevicePrimaryCtxReset_v2(device: i32) -> Code {
    enter("cuDevicePrimaryCtxReset_v2", |call| {
        let (handle, context) = call.primary(device)?;
        if context.references == 0 {
            return Ok(());
        }
        call.tear_down(handle);
        call.activate(handle)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDevicePrimaryCtxSetFlags_v2(device: i32, flags: u32) -> Code {
    enter("cuDevicePrimaryCtxSetFlags_v2", |call| {
        check_flags(flags, CONTEXT_FLAGS)?;
        call.primary(device).map(|(_, context)| context.flags = flags)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDevicePrimaryCtxGetState(
    device: i32,
    flags: Option<&mut u32>,
    active: Option<&mut i32>,
) -> Code {
    enter("cuDevicePrimaryCtxGetState", |call| {
        let (_, context) = call.primary(device)?;
        put(flags, context.flags).and(put(active, (context.references > 0).into()))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxCreate_v2(context: Option<&mut Handle>, flags: u32, device: i32) -> Code {
    enter("cuCtxCreate_v2", |call| {
        check_flags(flags, CONTEXT_FLAGS)?;
        let (out, handle, mut context) =
            (non_null(context)?, new_handle(), Context::new(call.ordinal(device)?, false));
        context.flags = flags;
        call.contexts.insert(handle, context);
        call.retain(handle)?;
        *out = handle;
        STACK.with_borrow_mut(|stack| stack.push(handle))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxDestroy_v2(handle: Handle) -> Code {
    enter("cuCtxDestroy_v2", |call| {
        let context = call.context(handle)?;
        if context.primary {
            return Err(violation(INVALID_CONTEXT, "a primary context must be released instead"));
        }
        context.references = 0;
        call.tear_down(handle);
        STACK.with_borrow_mut(|stack| (stack.top() == Some(handle)).then(|| stack.pop()));
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxSetCurrent(context: Handle) -> Code {
    enter("cuCtxSetCurrent", |call| {
        // An inactive primary context may be current, as long as nothing is done in it.
        if context != 0 && !call.contexts.get(&context).is_some_and(|context| context.primary) {
            call.context(context)?;
        }
        STACK.with_borrow_mut(|stack| {
            stack.pop();
            if context == 0 { Ok(()) } else { stack.push(context) }
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxGetCurrent(context: Option<&mut Handle>) -> Code {
    enter("cuCtxGetCurrent", |_| put(context, STACK.with_borrow(Stack::top).unwrap_or(0)))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxPushCurrent_v2(context: Handle) -> Code {
    enter("cuCtxPushCurrent_v2", |call| {
        call.context(context)?;
        STACK.with_borrow_mut(|stack| stack.push(context))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxPopCurrent_v2(context: Option<&mut Handle>) -> Code {
    enter("cuCtxPopCurrent_v2", |_| {
        let popped = STACK
            .with_borrow_mut(Stack::pop)
            .ok_or_else(|| violation(INVALID_CONTEXT, "no context is current"))?;
        put_optional(context, popped)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxGetDevice(device: Option<&mut i32>) -> Code {
    enter("cuCtxGetDevice", |call| {
        call.bound().and_then(|context| put(device, call.contexts[&context].device as i32))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxGetFlags(flags: Option<&mut u32>) -> Code {
    enter("cuCtxGetFlags", |call| {
        call.bound().and_then(|context| put(flags, call.contexts[&context].flags))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxGetApiVersion(context: Handle, version: Option<&mut u32>) -> Code {
    enter("cuCtxGetApiVersion", |call| {
        if context == 0 { call.bound().map(drop) } else { call.context(context).map(drop) }?;
        put(version, 3020)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxGetStreamPriorityRange(
    least: Option<&mut i32>,
    greatest: Option<&mut i32>,
) -> Code {
    enter("cuCtxGetStreamPriorityRange", |call| {
        call.current()?;
        put_optional(least, 0).and(put_optional(greatest, super::stream::GREATEST_PRIORITY))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxGetLimit(value: Option<&mut usize>, limit: u32) -> Code {
    enter("cuCtxGetLimit", |call| {
        let context = call.current()?;
        let known =
            call.contexts[&context].limits.get(&limit).or(DEFAULT_LIMITS.get(limit as usize));
        put(value, *known.ok_or(status::UNSUPPORTED_LIMIT)?)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxSetLimit(limit: u32, value: usize) -> Code {
    enter("cuCtxSetLimit", |call| {
        let context = call.current()?;
        ensure((limit as usize) < DEFAULT_LIMITS.len(), status::UNSUPPORTED_LIMIT)?;
        call.context(context)?.limits.insert(limit, value);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxSynchronize() -> Code {
    enter("cuCtxSynchronize", |call| {
        let (context, mut all) = (call.current()?, Clock::default());
        call.queues
            .iter()
            .filter(|queue| queue.context == context)
            .for_each(|queue| all.join(&queue.clock));
        call.wait(context, &all)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxEnablePeerAccess(peer: Handle, flags: u32) -> Code {
    enter("cuCtxEnablePeerAccess", |call| {
        check_flags(flags, 0)?;
        let context = call.current()?;
        let link = (call.context(context)?.device, call.context(peer)?.device);
        ensure(call.settings.links.contains(link), status::PEER_ACCESS_UNSUPPORTED)?;
        ensure(!call.reaches(context, peer), status::PEER_ACCESS_ALREADY_ENABLED)?;
        call.context(context)?.peers.insert(peer);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxDisablePeerAccess(peer: Handle) -> Code {
    enter("cuCtxDisablePeerAccess", |call| {
        let context = call.current()?;
        let link = (call.context(context)?.device, call.context(peer)?.device);
        if call.settings.enabled.contains(link) {
            return Err(violation(status::NOT_PERMITTED, "another library enabled this access"));
        }
        ensure(call.context(context)?.peers.remove(&peer), status::PEER_ACCESS_NOT_ENABLED)
    })
}
