//! An async service on tokio, which prices options for many clients over one stream. No request
//! blocks a worker, and a bad one fails alone.

use std::time::Duration;

use anyhow::{Result, ensure};
use gpubridge::prelude::*;
use tokio::task::JoinSet;

#[kernel]
#[derive(Clone, Copy)]
struct Market {
    spot: f64,
    rate: f64,
    volatility: f64,
}

/// The Black–Scholes price of a call that expires in a year.
#[kernel]
fn call_price(Market { spot, rate, volatility }: Market, strike: f64) -> f64 {
    assert!(strike > 0.0, "a strike must be positive");
    let normal = |x: f64| 0.5 + 0.5 * (x / std::f64::consts::SQRT_2).erf();
    let d = ((spot / strike).ln() + rate) / volatility + volatility / 2.0;
    spot * normal(d) - strike * (-rate).exp() * normal(d - volatility)
}

#[kernel]
fn price_all(market: Market, strikes: &[f64], prices: &mut [f64]) {
    let i = thread::global_x();
    prices[i] = call_price(market, strikes[i]);
}

async fn handle(stream: &Stream, market: Market, strikes: &[f64]) -> gpubridge::Result<Vec<f64>> {
    // Under load, wait here for room in the queue, and not inside a call that enqueues.
    stream.ready().await?;
    let (strikes, mut prices) = (stream.upload(strikes)?, stream.alloc(strikes.len())?);
    stream.launch(strikes.len(), price_all(market, &strikes, &mut prices))?;
    stream.download(&prices).await
}

async fn client(stream: Stream, id: usize, options: usize) -> Result<()> {
    let market = Market { spot: 90.0 + id as f64, rate: 0.03, volatility: 0.2 };
    let mut strikes = Vec::from_iter((0..options).map(|i| 50.0 + i as f64 * 0.1));
    if id % 8 == 7 {
        strikes[options / 2] = -1.0;
        let refusal = handle(&stream, market, &strikes).await.err().map(|error| error.to_string());
        ensure!(refusal.is_some_and(|why| why.contains("a strike must be positive")));
    } else {
        let expected = strikes.iter().map(|&strike| call_price(market, strike));
        ensure!(expected.eq(handle(&stream, market, &strikes).await?), "client {id} is wronged");
    }
    Ok(())
}

async fn serve(device: &Device, clients: usize, options: usize) -> Result<()> {
    let stream = device.create_stream()?;
    let mut tasks = JoinSet::from_iter((0..clients).map(|id| client(stream.clone(), id, options)));
    while let Some(outcome) = tasks.join_next().await {
        outcome??;
    }
    stream.shutdown(Duration::from_secs(60)).await?;
    println!("{clients} clients got their own prices, or their own error");
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    tracing_subscriber::fmt::init();
    serve(&gpubridge::default_device()?, 256, 1000).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_few_clients_are_served() -> Result<()> {
    serve(&gpubridge::default_device()?, 16, 21).await?;
    serve(&gpubridge::device("cpu:checked")?, 16, 21).await
}
