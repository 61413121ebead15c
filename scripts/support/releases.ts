/** The commit of each earlier release. Its manual's programs must keep working, and what it stored must open. */
export const RELEASES = { '0.1.0': 'a87cbd4', '0.2.0': 'f81d8c5', '0.3.0': '9dedda3' };
