export const { Buffer, Blob, File, atob, btoa } = globalThis;
export default { Buffer, Blob, File, atob, btoa };
