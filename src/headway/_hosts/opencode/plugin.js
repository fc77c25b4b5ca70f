// One file serves both versions: opencode 1 calls `server`, and opencode 2 calls `setup`.
import { server } from "./version1.js";
import { setup } from "./version2.js";

export default { id: "headway", server, setup };
