import { openCore } from "../../ffi/library.ts";
import { supportedIsas } from "../../src/backend/cpu/device.ts";

/** The instruction sets of this CPU, scalar first. The slow lanes emulate the others. */
export const NATIVE_ISAS = supportedIsas(await openCore());
