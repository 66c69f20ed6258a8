// Serves oidc-provider on loopback, with its own pages for login and consent, which take any password.

import { createServer } from "node:https";
import Provider from "oidc-provider";

/**
 * @typedef {object} Settings
 * @property {string} issuer
 * @property {number} port
 * @property {{cert: string, key: string}} tls
 * @property {Record<string, Record<string, unknown>>} accounts The claims of each login.
 * @property {import("oidc-provider").Configuration} configuration
 */

/** @type {Settings} */
const { issuer, port, tls, accounts, configuration } = JSON.parse(process.env.SETTINGS ?? "");

/** @type {import("oidc-provider").FindAccount} */
const findAccount = (_context, sub) => ({ accountId: sub, claims: () => ({ ...accounts[sub], sub }) });

const provider = new Provider(issuer, { ...configuration, findAccount });
createServer(tls, provider.callback()).listen(port, "127.0.0.1", () => console.log("listening"));
