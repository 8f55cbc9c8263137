// Keeps the address through a sign-in by password. A browser does not send what follows the `#`, but
// carries it along when the server redirects the form.

const form = document.querySelector("form");
const address = location.pathname === "/agent-settings" ? "#/agent-settings" : location.hash;
if (form) form.action = `/signin${address}`;
